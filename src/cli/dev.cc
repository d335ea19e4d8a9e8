// A local cluster as child processes, so that killing one shows what a real failure does.

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "cli/commands.h"
#include "cli/output.h"
#include "config/properties.h"
#include "linux/descriptor.h"
#include "linux/process.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/metadata_response.h"
#include "rpc/client.h"

namespace skidway::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* host = "127.0.0.1";
constexpr auto stop_timeout = 30s;
constexpr auto quiet_start = 10s;
constexpr size_t log_lines_shown = 5;

struct Child {
  int id = 0;
  uint16_t port = 0;
  uint16_t controller_port = 0;
  std::string folder;
  pid_t pid = 0;  // 0 while it is not running.
  off_t log_start = 0;

  std::string address() const { return fmt::format("localhost:{}", port); }
  std::string properties() const { return folder + "/server.properties"; }
  std::string log() const { return folder + "/node.log"; }
};

// Blocks the signals that concern a parent, so that they can be waited for. Threads made later inherit that.
class Signals {
 public:
  Signals() {
    ::sigemptyset(&awaited_);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) ::sigaddset(&awaited_, number);
    ::pthread_sigmask(SIG_BLOCK, &awaited_, &original_);
  }

  // Returns early when a child ends.
  bool asked_to_stop(Millis within) const {
    const timespec limit{within / 1s, Duration(within % 1s).count()};
    const int number = ::sigtimedwait(&awaited_, nullptr, &limit);
    return number > 0 && number != SIGCHLD;
  }
  void restore_in_child() const { ::sigprocmask(SIG_SETMASK, &original_, nullptr); }

 private:
  sigset_t awaited_{};
  sigset_t original_{};
};

std::string describe_end(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("was ended by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

runtime::Task<bool> lists_brokers(runtime::Loop& loop, uint16_t port, size_t count) {
  rpc::Client client(loop, Endpoint{host, port}, "skidway-dev");
  const protocol::MetadataRequest request;
  const auto response = co_await client.call(request, 500ms);
  co_return response && response->brokers.size() >= count;
}

class DevCluster {
 public:
  explicit DevCluster(DevOptions options) : options_(std::move(options)) {}

  Result<> run() {
    SKIDWAY_TRY(prepare_folder());
    SKIDWAY_TRY(choose_ports());
    const Result<> outcome = start_and_watch();
    const Result<> stopped = stop_all();
    return outcome ? stopped : outcome;
  }

 private:
  runtime::Disk& disk() { return process_.loop().disk(); }

  Result<> prepare_folder() {
    std::error_code error;
    program_ = std::filesystem::read_symlink("/proc/self/exe", error);
    if (error) return linux::system_error(error.value(), "read", "/proc/self/exe");
    folder_ = std::filesystem::absolute(options_.data_dir, error).lexically_normal();
    if (error) return linux::system_error(error.value(), "find", options_.data_dir);
    if (folder_.size() > 1 && folder_.ends_with('/')) folder_.pop_back();
    if (folder_.find_first_of(",\\\n\r") != std::string::npos) {
      return fail(Failure::invalid,
                  "{} has a comma, backslash or line break in it: choose another --data-dir", folder_);
    }
    SKIDWAY_TRY(disk().make_directories(folder_));
    auto lock = disk().lock(folder_ + "/.lock");
    if (!lock && lock.error().kind == Failure::in_use) {
      return fail(Failure::in_use,
                  "{} is in use: stop the cluster that runs there, or choose another --data-dir", folder_);
    }
    lock_ = SKIDWAY_TRY(std::move(lock));
    for (int id = 1; id <= options_.nodes; ++id) {
      children_.push_back({.id = id, .folder = fmt::format("{}/node-{}", folder_, id)});
    }
    return check_size_of_stored_cluster();
  }

  Result<> check_size_of_stored_cluster() {
    const Child& first = children_.front();
    if (!disk().exists(first.folder + "/data/meta.properties")) return {};
    config::Properties stored = SKIDWAY_TRY(config::read_properties(disk(), first.properties()));
    const size_t size = config::split_list(stored["controller.quorum.voters"]).size();
    if (size == children_.size()) return {};
    return fail(Failure::invalid,
                "{} holds a cluster of another size: pass --nodes {}, or choose another --data-dir", folder_,
                size);
  }

  Result<> try_port(int port) {
    SKIDWAY_TRY(
        process_.loop().network().listen({host, static_cast<uint16_t>(port)}, [](auto /*socket*/) {}));
    return {};
  }

  // The voters are static, so controller ports may differ from run to run.
  Result<> choose_ports() {
    constexpr int distance = 10'000, first_ephemeral = 32'768, tries = 1000;
    int candidate =
        options_.port + (options_.port + distance + tries < first_ephemeral ? distance : -distance);
    const int last_candidate = candidate + tries;
    for (Child& child : children_) {
      child.port = static_cast<uint16_t>(options_.port + child.id - 1);
      if (const Result<> free = try_port(child.port); !free) {
        return fail(free.error().kind, "{}. Node {} needs port {}: free it, or choose another --port",
                    free.error().message, child.id, child.port);
      }
      while (!try_port(candidate)) {
        if (++candidate > last_candidate) {
          return fail(Failure::in_use, "no port near {} is free for a controller: choose another --port",
                      candidate);
        }
      }
      child.controller_port = static_cast<uint16_t>(candidate++);
    }
    return {};
  }

  Result<> write_properties(const Child& child) {
    const std::string voters = absl::StrJoin(children_, ",", [](std::string* out, const Child& voter) {
      *out += fmt::format("{}@{}:{}", voter.id, host, voter.controller_port);
    });
    const std::string text = fmt::format(
        "# `skidway dev` writes this file at every start.\n"
        "node.id={0}\n"
        "process.roles=broker,controller\n"
        "listeners=PLAINTEXT://{1}:{2},CONTROLLER://{1}:{3}\n"
        "controller.listener.names=CONTROLLER\n"
        "controller.quorum.voters={4}\n"
        "log.dirs={5}/data\n"
        "group.initial.rebalance.delay.ms=0\n",
        child.id, host, child.port, child.controller_port, voters, child.folder);
    SKIDWAY_TRY(disk().make_directories(child.folder));
    return disk().replace_file(child.properties(), as_bytes(text));
  }

  Result<> spawn(Child& child) {
    const linux::Descriptor log(::open(child.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
    if (!log.valid()) return linux::system_error(errno, "open", child.log());
    child.log_start = ::lseek(log.get(), 0, SEEK_END);
    const std::string properties = child.properties();
    const pid_t parent = ::getpid();
    const pid_t pid = ::fork();
    if (pid < 0) return linux::system_error(errno, "start", program_);
    if (pid > 0) {
      child.pid = pid;
      return {};
    }
    // Out of the terminal's reach, so that the parent alone decides when it stops; but it never outlives it.
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != parent) ::_exit(1);
    signals_.restore_in_child();
    ::dup2(log.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    ::execl(program_.c_str(), program_.c_str(), "serve", properties.c_str(), nullptr);
    ::_exit(127);
  }

  // A child that has ended since the last call, and its status.
  std::optional<std::pair<const Child*, int>> reap() {
    for (Child& child : children_) {
      int status = 0;
      if (child.pid == 0 || ::waitpid(child.pid, &status, WNOHANG) <= 0) continue;
      child.pid = 0;
      return std::pair(&child, status);
    }
    return std::nullopt;
  }

  bool any_running() const { return std::ranges::any_of(children_, &Child::pid); }

  bool ready() {
    return std::ranges::all_of(children_, [this](const Child& child) {
      return process_.finish(lists_brokers(process_.loop(), child.port, children_.size()));
    });
  }

  Result<> start_and_watch() {
    for (const Child& child : children_) SKIDWAY_TRY(write_properties(child));
    for (Child& child : children_) SKIDWAY_TRY(spawn(child));
    for (Clock::time_point remind_at = Clock::now() + quiet_start; !ready();) {
      if (signals_.asked_to_stop(10ms)) return {};
      if (const auto ended = reap()) return start_failure(*ended->first, ended->second);
      if (Clock::now() < remind_at) continue;
      print_error(fmt::format("the cluster is not ready yet; see {}/node-*/node.log", folder_),
                  options_.json);
      remind_at += 1min;
    }
    SKIDWAY_TRY(print(options_.json ? as_json() : welcome()));

    while (true) {
      while (const auto ended = reap()) {
        const Child& child = *ended->first;
        print_error(fmt::format("node {} {}; see {}. To bring it back: {} serve {}", child.id,
                                describe_end(ended->second), child.log(), program_, child.properties()),
                    options_.json);
      }
      if (!any_running()) return fail(Failure::other, "all nodes have ended");
      if (signals_.asked_to_stop(1h)) return {};
    }
  }

  Result<> start_failure(const Child& child, int status) {
    const Bytes log = disk().read_file(child.log()).value_or(Bytes());
    const std::string this_run(log.text().substr(std::min<size_t>(child.log_start, log.size())));
    const std::vector<std::string> lines = absl::StrSplit(this_run, '\n', absl::SkipEmpty());
    for (const std::string& line : std::span(lines).last(std::min(lines.size(), log_lines_shown))) {
      print_error(fmt::format("node {}: {}", child.id, line), options_.json);
    }
    return fail(Failure::other, "node {} {} as it started; see {}", child.id, describe_end(status),
                child.log());
  }

  void signal_all(int number) const {
    for (const Child& child : children_) {
      if (child.pid != 0) ::kill(child.pid, number);
    }
  }

  // A second Ctrl-C does not wait for a clean stop.
  Result<> stop_all() {
    signal_all(SIGTERM);
    const Clock::time_point deadline = Clock::now() + stop_timeout;
    Result<> outcome;
    while (any_running()) {
      if (signals_.asked_to_stop(100ms) || Clock::now() > deadline) signal_all(SIGKILL);
      while (const auto ended = reap()) {
        const auto [child, status] = *ended;
        // The signal itself ends a node that had not got as far as to listen for it.
        if (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)) continue;
        outcome = fail(Failure::other, "node {} {} as it stopped; see {}", child->id, describe_end(status),
                       child->log());
      }
    }
    return outcome;
  }

  std::string welcome() const {
    std::string text = fmt::format("The cluster is ready on {}.\n\n  NODE  ADDRESS          PID      LOG\n",
                                   children_.front().address());
    for (const Child& child : children_) {
      text += fmt::format("  {:<4}  {:<15}  {:<7}  {}\n", child.id, child.address(), child.pid, child.log());
    }
    const std::string server =
        options_.port == DevOptions().port ? "" : " --bootstrap-server " + children_.front().address();
    return text + fmt::format(
                      "\nIn another terminal, try:\n\n"
                      "  echo hello | {0} produce --topic greetings{1}\n"
                      "  {0} consume --topic greetings --from-beginning{1}\n\n"
                      "Ctrl-C stops the cluster. Its data stays in {2}.\n",
                      program_invocation_name, server, folder_);
  }

  std::string as_json() const {
    Json nodes = Json::array();
    for (const Child& child : children_) {
      nodes.push_back(Json::object(
          {{"id", child.id}, {"address", child.address()}, {"pid", child.pid}, {"log", child.log()}}));
    }
    const std::string servers =
        absl::StrJoin(children_, ",", [](std::string* out, const Child& child) { *out += child.address(); });
    return Json::object({{"bootstrap_servers", servers}, {"data_dir", folder_}, {"nodes", nodes}}).line();
  }

  DevOptions options_;
  Signals signals_;
  linux::Process process_{Severity::warning};
  std::string program_;
  std::string folder_;
  std::shared_ptr<runtime::File> lock_;
  std::vector<Child> children_;
};

}  // namespace

Result<> run_dev_cluster(const DevOptions& options) { return DevCluster(options).run(); }

}  // namespace skidway::cli
