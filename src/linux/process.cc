#include "linux/process.h"

#include <sched.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>

#include "linux/disk.h"
#include "linux/event_loop.h"

namespace skidway::linux {
namespace {

class StandardErrorLog final : public LogSink {
 public:
  explicit StandardErrorLog(Severity least)
      : LogSink(least), logger_("", std::make_shared<spdlog::sinks::stderr_sink_mt>()) {
    logger_.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %v", spdlog::pattern_time_type::utc);
  }

  void write(Severity severity, std::string_view component, std::string_view line) override {
    constexpr std::array names{"DEBUG", "INFO ", "WARN ", "ERROR"};
    logger_.log(spdlog::level::info,
                fmt::format("{} {}: {}", names[std::to_underlying(severity)], component, line));
  }

 private:
  spdlog::logger logger_;
};

class StopSignals final : Watcher {
 public:
  StopSignals(EventLoop& loop, runtime::Job handler) : handler_(std::move(handler)) {
    sigset_t signals;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGINT);
    ::sigaddset(&signals, SIGTERM);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    descriptor_ = Descriptor(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
    loop.watch(descriptor_.get(), *this);
  }

 private:
  void on_events(uint32_t /*events*/) override {
    signalfd_siginfo signal{};
    while (::read(descriptor_.get(), &signal, sizeof signal) > 0) handler_();
  }

  runtime::Job handler_;
  Descriptor descriptor_;
};

// A file of the cgroup that holds numbers, or "max" for no limit, which reads as nothing.
std::vector<uint64_t> cgroup_limit(const std::string& name) {
  std::ifstream membership("/proc/self/cgroup");
  std::string line;
  while (std::getline(membership, line) && !line.starts_with("0::")) {
  }
  std::ifstream file(fmt::format("/sys/fs/cgroup{}/{}", line.empty() ? "" : line.substr(3), name));
  return {std::istream_iterator<uint64_t>(file), std::istream_iterator<uint64_t>()};
}

}  // namespace

struct Process::Parts {
  struct NamedLoop {
    std::string name;
    std::unique_ptr<EventLoop> loop;
  };

  explicit Parts(Severity least_severity) : log(least_severity), main(disk, pool, log) {}

  StandardErrorLog log;
  Disk disk;
  Pool pool;
  EventLoop main;
  std::vector<NamedLoop> others;
  std::optional<StopSignals> signals;
};

Process::Process(Severity least_severity) : parts_(std::make_unique<Parts>(least_severity)) {
  // `sendfile` has no flag that turns this off.
  std::signal(SIGPIPE, SIG_IGN);
}

Process::~Process() {
  stop_pool();
  // A job that is destroyed may post another.
  for (bool dropped = true; dropped;) {
    dropped = parts_->main.drop_jobs();
    for (const auto& other : parts_->others) dropped |= other.loop->drop_jobs();
  }
}

runtime::Loop& Process::loop() { return parts_->main; }

runtime::Loop& Process::add_loop(const std::string& name) {
  parts_->others.push_back({name, std::make_unique<EventLoop>(parts_->disk, parts_->pool, parts_->log)});
  return *parts_->others.back().loop;
}

void Process::on_stop_signal(runtime::Job handler) {
  parts_->signals.emplace(parts_->main, std::move(handler));
}

void Process::run() {
  std::vector<std::thread> threads;
  for (const auto& other : parts_->others) {
    threads.emplace_back([&other] {
      ::pthread_setname_np(::pthread_self(), other.name.c_str());
      other.loop->run();
    });
  }
  parts_->main.run();
  for (const auto& other : parts_->others) other.loop->stop();
  for (std::thread& thread : threads) thread.join();
}

void Process::stop() { parts_->main.stop(); }

void Process::stop_pool() { parts_->pool.stop(); }

int Process::usable_cores() {
  cpu_set_t allowed;
  const int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const std::vector<uint64_t> quota_and_period = cgroup_limit("cpu.max");
  if (quota_and_period.size() != 2) return cores;
  return std::clamp(static_cast<int>(quota_and_period[0] / quota_and_period[1]), 1, cores);
}

uint64_t Process::usable_memory_bytes() {
  const auto physical = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  const std::vector<uint64_t> limit = cgroup_limit("memory.max");
  return limit.empty() ? physical : std::min(physical, limit.front());
}

uint64_t Process::raise_open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace skidway::linux
