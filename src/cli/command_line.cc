#include "cli/command_line.h"

#include "base/version.h"
#include "cli/balance.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/user.h"
#include "config/properties.h"
#include "security/scram.h"

namespace skidway::cli {
namespace {

Result<std::vector<Endpoint>> parse_servers(const std::string& text) {
  std::vector<Endpoint> servers;
  for (const std::string& item : config::split_list(text)) {
    servers.push_back(SKIDWAY_TRY(Endpoint::parse(item)));
    if (servers.back().host.empty()) servers.back().host = "localhost";
  }
  if (servers.empty()) return fail(Failure::invalid, "give at least one host:port");
  return servers;
}

int report(const Error& error, ExitStatus status, bool json) {
  print_error(error.message, json);
  return status;
}

class CommandLine : Commands {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("skidway {}", skidway_version));
    app_.require_subcommand(0, 1);
    add_serve();
    add_dev();
    add_format();
    add_topic();
    add_produce();
    add_consume();
    add_group();
    add_txn();
    add_user();
    add_log();
    add_cluster_commands(*this, app_);
    add_acl_commands(*this, app_);
    // Last, since commands inherit it.
    app_.footer("To begin, run `skidway dev`. Every command explains itself with --help.");
  }

  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? done : wrong_usage;
    }
    if (!chosen()) {
      fmt::print(stderr, "{}", app_.help());
      return wrong_usage;
    }
    return chosen()();
  }

 private:
  CLI::Option* add_topic_name(CLI::App& tool) {
    return tool.add_option("topic,--topic", topic_name_, "The topic's name")->check(not_empty());
  }

  void add_serve() {
    CLI::App& serve = add_command(app_, "serve", "Run a node",
                                  [this] { return status_of(serve_from_file(serve_), false); });
    serve.add_option("file", serve_.file, "A server.properties; without one, a lone node on localhost:9092");
    serve.add_option("--override", serve_.overrides, "key=value that beats the file's; may be repeated")
        ->allow_extra_args(false);
  }

  void add_dev() {
    CLI::App& dev = add_command(app_, "dev", "Run a local cluster until Ctrl-C",
                                [this] { return status_of(run_dev_cluster(dev_), dev_.json); });
    dev.option_defaults()->always_capture_default();
    dev.add_option("--nodes", dev_.nodes, "How many nodes")->check(between(1, 15));
    dev.add_option("--port", dev_.port, "The first node's port; the others follow it")
        ->check(between(1, 65'500));
    dev.add_option("--data-dir", dev_.data_dir, "Where data and logs are kept")->check(not_empty());
    dev.add_flag("--json", dev_.json, "Print JSON");
  }

  void add_format() {
    CLI::App& format = add_command(app_, "format", "Format a node's directories by hand; never required",
                                   [this] { return status_of(format_storage(format_), format_.json); });
    format.add_option("-c,--config", format_.file, "The node's server.properties")->required();
    format.add_option("-t,--cluster-id", format_.storage.cluster_id,
                      "The cluster's id; a lone node can make one up");
    format.add_option("-r,--release-version", format_.storage.release_version,
                      "The metadata version, as 3.9-IV0");
    format.add_option("-f,--feature", format_.storage.features, "feature=level; may be repeated");
    format
        .add_option("-S,--add-scram", format_.storage.scram_users,
                    "SCRAM-SHA-512=[name=NAME,password=PASSWORD]; may be repeated")
        ->allow_extra_args(false);
    format.add_flag("-g,--ignore-formatted", format_.storage.ignore_formatted,
                    "Pass over what is formatted already");
    CLI::Option* alone =
        format.add_flag("-s,--standalone", format_.storage.standalone, "This node is the only voter");
    CLI::Option* none = format
                            .add_flag("-N,--no-initial-controllers", format_.storage.no_initial_controllers,
                                      "Join a quorum that exists")
                            ->excludes(alone);
    format
        .add_option("-I,--initial-controllers", format_.storage.initial_controllers,
                    "The voters: id@host:port:directory-id,...")
        ->excludes(alone)
        ->excludes(none);
    format.add_flag("--json", format_.json, "Print JSON");
  }

  void add_topic() {
    CLI::App& topic = *app_.add_subcommand("topic", "Create, list, describe, alter and delete topics");
    topic.require_subcommand(1);

    CLI::App& create = add_tool(topic, "create", "Create a topic", create_topic, topic_);
    add_topic_name(create)->required();
    create.add_option("--partitions", topic_.partitions, "Default: the cluster's")
        ->check(between(1, INT32_MAX));
    create.add_option("--replication-factor", topic_.replication_factor, "Default: the cluster's")
        ->check(between(1, INT16_MAX));
    create.add_option("--config", topic_.configs, "key=value for this topic; may be repeated")
        ->allow_extra_args(false);
    create.add_flag("--if-not-exists", topic_.if_not_exists, "Succeed if it exists already");

    CLI::App& list = add_tool(topic, "list", "List the topics' names", list_topics, topic_);
    CLI::App& describe =
        add_tool(topic, "describe", "Show leaders, replicas and settings", describe_topics, topic_);
    add_topic_name(describe)->description("The topic's name; without one, all topics");
    for (CLI::App* each : {&list, &describe}) {
      each->add_flag("--exclude-internal", topic_.exclude_internal,
                     "Leave out __consumer_offsets and its like");
    }

    auto& change = options<BalanceOptions>();
    CLI::App& alter =
        add_tool(topic, "alter", "Change a topic's replica count", set_replication_factor, change);
    add_topic_name(alter)->required();
    alter.add_option("--replication-factor", change.replication_factor, "Of each partition")
        ->required()
        ->check(between(1, INT16_MAX));
    alter.add_flag("--no-wait", change.no_wait, "Only begin it");
    add_yes(alter);

    CLI::App& remove = add_tool(topic, "delete", "Delete a topic and its records", delete_topic, topic_);
    add_topic_name(remove)->required();
    remove.add_flag("--if-exists", topic_.if_exists, "Succeed if it does not exist");
    add_yes(remove);
  }

  void add_produce() {
    CLI::App& tool =
        add_tool(app_, "produce", "Send each line of standard input as a record", produce, produce_);
    add_topic_name(tool)->required();
    tool.add_option("--key-separator", produce_.key_separator, "Lines are a key, this text, and a value")
        ->check(not_empty());
    tool.add_option("--partition", produce_.partition, "Default: chosen by the key")
        ->check(between(0, INT32_MAX));
    tool.add_option("--compression-codec", produce_.compression, "How to compress")
        ->check(CLI::IsMember({"none", "gzip", "snappy", "lz4", "zstd"}))
        ->capture_default_str();
    tool.add_option("--timeout-ms", produce_.timeout_ms, "How long to go on trying to deliver a record")
        ->check(between(1, INT32_MAX))
        ->capture_default_str();
  }

  void add_consume() {
    CLI::App& tool =
        add_tool(app_, "consume", "Print records as they arrive, one on a line", consume, consume_);
    add_topic_name(tool)->required();
    CLI::Option* beginning =
        tool.add_flag("--from-beginning", consume_.from_beginning, "Start with the oldest record");
    CLI::Option* partition =
        tool.add_option("--partition", consume_.partition, "Default: all")->check(between(0, INT32_MAX));
    tool.add_option("--offset", consume_.offset, "Start at this offset")
        ->check(between(0, INT64_MAX))
        ->needs(partition)
        ->excludes(beginning);
    tool.add_option("--max-messages", consume_.max_messages, "Stop after so many")
        ->check(between(1, INT64_MAX));
    tool.add_option("--timeout-ms", consume_.timeout_ms, "Stop when nothing has come for so long")
        ->check(between(0, INT32_MAX));
    tool.add_option("--key-separator", consume_.key_separator,
                    "Print the key and this text before the value");
    tool.add_option("--isolation-level", consume_.isolation_level,
                    "read_committed waits for open transactions, and leaves out aborted ones")
        ->check(CLI::IsMember({"read_uncommitted", "read_committed"}))
        ->capture_default_str();
  }

  void add_group() {
    CLI::App& group = *app_.add_subcommand("group", "See who is behind; reset and delete consumer groups");
    group.require_subcommand(1);
    CLI::App& list = add_tool(group, "list", "List the groups", list_groups, group_);
    list.add_option("--state", group_.states, "Only those in these states, as stable,empty")->delimiter(',');
    list.add_option("--type", group_.types, "Only those of these types: classic,consumer")->delimiter(',');
    CLI::App& describe = add_tool(group, "describe", "Show members, offsets and lag", show_group, group_);
    CLI::App& reset = add_tool(group, "reset-offsets", "Plan new offsets for a group without members",
                               reset_group_offsets, group_);
    CLI::App& remove =
        add_tool(group, "delete", "Delete a group without members, and its offsets", delete_group, group_);
    add_yes(remove);
    for (CLI::App* each : {&describe, &reset, &remove})
      each->add_option("group,--group", group_.group, "The group's id")->required()->check(not_empty());

    CLI::App& scope = *reset.add_option_group("Where")->require_option(1);
    scope.add_option("--topic", group_.topics, "A topic, or topic:0,1,2; may be repeated")
        ->allow_extra_args(false);
    scope.add_flag("--all-topics", group_.all_topics, "Wherever the group has an offset");
    CLI::App& target = *reset.add_option_group("To")->require_option(1);
    target.add_flag("--to-earliest", group_.to_earliest, "The oldest record");
    target.add_flag("--to-latest")->description("The end");
    target.add_option("--to-offset", group_.to_offset, "This offset")->check(between(0, INT64_MAX));
    target.add_option("--to-datetime", group_.to_datetime,
                      "The first record from 2026-01-31T12:00:00 on; UTC unless it says otherwise");
    target.add_option("--shift-by", group_.shift_by, "So many records on, or back if negative");
    reset.add_flag("--execute", group_.execute, "Do it, rather than only show the plan");
  }

  void add_txn() {
    CLI::App& txn = *app_.add_subcommand("txn", "See which transaction holds readers back, and abort it");
    txn.require_subcommand(1);
    CLI::App& list = add_tool(txn, "list", "List the transactional ids", list_transactions, txn_);
    list.add_option("--state", txn_.states, "Only those in these states, as ongoing,empty")->delimiter(',');
    list.add_option("--duration-filter", txn_.duration_ms, "Only those begun more than so many ms ago")
        ->check(between(0, INT64_MAX));
    list.add_option("--transactional-id-pattern", txn_.pattern,
                    "Only ids that match this regular expression");

    // Returns --topic and --partition.
    const auto add_names = [&](CLI::App& tool, size_t least) {
      CLI::App& which = *tool.add_option_group("Which")->require_option(least, 1);
      which.add_option("id,--transactional-id", txn_.id, "The transactional id")->check(not_empty());
      CLI::Option* topic =
          which.add_option("--topic", topic_name_, "A topic with open transactions")->check(not_empty());
      return std::pair(topic, tool.add_option("--partition", txn_.partition, "One of its partitions")
                                  ->check(between(0, INT32_MAX))
                                  ->needs(topic));
    };
    add_names(add_tool(txn, "describe", "Show a transactional id, or the transactions that hold readers back",
                       show_transactions, txn_),
              0);
    CLI::App& abort =
        add_tool(txn, "abort", "Abort a live transaction by its id, or a hanging one by its place",
                 abort_transaction, txn_);
    add_yes(abort);
    const auto [topic, partition] = add_names(abort, 1);
    CLI::Option* start = abort.add_option("--start-offset", txn_.start_offset, "Where it starts there")
                             ->check(between(0, INT64_MAX))
                             ->needs(topic);
    topic->needs(partition)->needs(start);
  }

  void add_user() {
    CLI::App& user = *app_.add_subcommand("user", "List, set and delete the users who log in by SCRAM");
    user.require_subcommand(1);
    auto& chosen = options<UserOptions>();
    add_tool(user, "list", "List the users and their mechanisms", list_users, chosen);
    CLI::App& set =
        add_tool(user, "set", "Create a user or change the password, which is read from standard input",
                 set_user, chosen);
    set.alias("create");
    set.add_option("--iterations", chosen.iterations, "How often the password is hashed")
        ->check(between(security::least_scram_iterations, security::most_scram_iterations))
        ->capture_default_str();
    CLI::App& remove = add_tool(user, "delete", "Delete a user's passwords", delete_user, chosen);
    remove.add_flag("--if-exists", chosen.if_exists, "Succeed if there is none");
    add_yes(remove);
    for (CLI::App* each : {&set, &remove}) {
      each->add_option("name", chosen.name, "The user's name")->required()->check(not_empty());
      each->add_option("--mechanism", chosen.mechanisms, "Default: both")
          ->check(CLI::IsMember({"SCRAM-SHA-256", "SCRAM-SHA-512"}))
          ->allow_extra_args(false);
    }
  }

  void add_log() {
    CLI::App& log = *app_.add_subcommand("log", "Show, check and recover a node's files, without the node");
    log.require_subcommand(1);
    const auto add = [&](const char* name, const char* purpose, Result<> (*command)(const LogOptions&)) {
      CLI::App* added =
          &add_command(log, name, purpose, [this, command] { return status_of(command(log_), log_.json); });
      added->add_option("path", log_.path, "A log directory, a partition's folder or one file")
          ->required()
          ->check(not_empty());
      added->add_flag("--json", log_.json, "Print JSON");
      return added;
    };
    CLI::App* dump = add("dump", "Print batches and records, with Kafka's own decoded", dump_logs);
    dump->add_flag("--no-records", log_.no_records, "Print only the batches");
    CLI::Option* metadata = dump->add_flag("--cluster-metadata-decoder", log_.metadata_decoder,
                                           "Decode as the metadata log, whatever the folder's name");
    CLI::Option* offsets = dump->add_flag("--offsets-decoder", log_.offsets_decoder,
                                          "Decode as __consumer_offsets, whatever the folder's name")
                               ->excludes(metadata);
    dump->add_flag("--transaction-log-decoder", log_.transaction_decoder,
                   "Decode as __transaction_state, whatever the folder's name")
        ->excludes(metadata)
        ->excludes(offsets);
    add("verify", "Check batches and indexes, and change nothing", verify_logs);
    add("recover", "After a crash, leave the whole log directory as a clean stop would", recover_logs);
  }

  CLI::App app_{"A broker that speaks Kafka's protocol and keeps Kafka's files.", "skidway"};
  ServeOptions serve_;
  DevOptions dev_;
  FormatOptions format_;
  LogOptions log_;
  std::string& topic_name_ = tool().topic;
  TopicOptions topic_;
  GroupOptions group_;
  TxnOptions txn_;
  ProduceOptions produce_;
  ConsumeOptions consume_;
};

}  // namespace

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "it must not be empty" : ""); },
          ""};
}

CLI::Validator between(int64_t least, int64_t most) { return CLI::Range(least, most).description(""); }

CLI::App& Commands::add_command(CLI::App& parent, const char* name, const char* purpose,
                                std::function<int()> action) {
  return *parent.add_subcommand(name, purpose)->callback([this, action = std::move(action)] {
    chosen_ = action;
  });
}

CLI::App& Commands::add_judging_tool(CLI::App& parent, const char* name, const char* purpose,
                                     std::function<Result<bool>()> command) {
  CLI::App& tool = add_command(parent, name, purpose, [this, command = std::move(command)]() -> int {
    auto servers = parse_servers(servers_);
    if (!servers)
      return report({Failure::invalid, "--bootstrap-server: " + servers.error().message}, wrong_usage,
                    tool_.json);
    tool_.bootstrap_servers = std::move(*servers);
    const Result<bool> verdict = command();
    if (verdict) return *verdict ? done : failed;
    return report(verdict.error(), verdict.error().kind == Failure::refused ? unreachable : failed,
                  tool_.json);
  });
  tool.add_option("--bootstrap-server", servers_, "Brokers to ask first: host:port,...")
      ->capture_default_str();
  tool.add_option("--command-config", tool_.command_config,
                  "A file with a client's settings of TLS and SASL");
  tool.add_flag("--json", tool_.json, "Print JSON");
  return tool;
}

void Commands::add_yes(CLI::App& command) { command.add_flag("-y,--yes", tool_.yes, "Do not ask first"); }

int Commands::status_of(const Result<>& result, bool json) {
  return result ? done : report(result.error(), failed, json);
}

int run_command_line(int count, char** arguments) { return CommandLine().run(count, arguments); }

}  // namespace skidway::cli
