// The flags of the commands that look after a whole cluster. Each family has a function here, and its options
// in a header of its own.

#include "cli/balance.h"
#include "cli/cluster_status.h"
#include "cli/controllers.h"
#include "cli/doctor.h"
#include "cli/flags.h"

namespace skidway::cli {
namespace {

void add_status(Commands& commands, CLI::App& cluster) {
  commands.add_tool(cluster, "status", "Show nodes, the quorum, disks and troubled partitions", show_status,
                    commands.options<StatusOptions>());
  auto& stop = commands.options<StopOptions>();
  CLI::App& safe = commands.add_tool(cluster, "safe-to-stop",
                                     "End with 0 if the cluster can do without a node, or say why not",
                                     check_safe_to_stop, stop);
  safe.add_option("id", stop.node, "The node's id")->required()->check(between(0, INT32_MAX));
  CLI::Option* wait = safe.add_flag("--wait", stop.wait, "Ask again until it is safe");
  safe.add_option("--timeout-ms", stop.timeout_ms, "How long to wait")
      ->check(between(0, INT32_MAX))
      ->needs(wait)
      ->capture_default_str();
}

void add_balance_commands(Commands& commands, CLI::App& cluster) {
  auto& options = commands.options<BalanceOptions>();
  CLI::App& balance =
      commands.add_tool(cluster, "balance", "Show how leaders, replicas and disk use would be evened out",
                        balance_cluster, options);
  CLI::Option* execute = balance.add_flag("--execute", options.execute, "Do it, and show the progress");
  balance.add_flag("--stop", options.stop, "End a run, and cancel its moves")->excludes(execute);
  balance.add_flag("--no-wait", options.no_wait, "Only begin it")->needs(execute);
  balance.add_option("--throttle", options.throttle, "Set balancer.bytes.per.second for the cluster")
      ->check(between(1, INT64_MAX));

  CLI::App& drain = commands.add_tool(cluster, "drain", "Move a broker's leaderships away, for maintenance",
                                      drain_broker, options);
  CLI::App& resume =
      commands.add_tool(cluster, "resume", "End a drain, or call a decommission off", resume_broker, options);
  CLI::App& decommission = commands.add_tool(cluster, "decommission", "Empty a broker and remove it",
                                             decommission_broker, options);
  for (CLI::App* each : {&drain, &resume, &decommission})
    each->add_option("id", options.broker, "The broker's node.id")->required()->check(between(0, INT32_MAX));
  decommission.add_flag("--no-wait", options.no_wait, "Only begin to empty it");
  commands.add_yes(decommission);
}

void add_doctor(Commands& commands, CLI::App& app) {
  auto& options = commands.options<DoctorOptions>();
  CLI::App& doctor = commands.add_tool(app, "doctor", "Find what is wrong with a cluster, and say what to do",
                                       run_doctor, options);
  doctor.add_option("--disk-percent", options.thresholds.disk_percent, "A disk that is so full is a problem")
      ->check(between(0, 100))
      ->capture_default_str();
  doctor
      .add_option("--stuck-ms", options.thresholds.stuck_ms,
                  "An unread record or an open transaction is suspect at this age")
      ->check(between(0, INT32_MAX))
      ->capture_default_str();
  doctor
      .add_option("--watch-ms", options.thresholds.watch_ms, "How long a suspect group gets to show progress")
      ->check(between(1, INT32_MAX))
      ->capture_default_str();
  CLI::Option* bundle =
      doctor.add_option("--bundle", options.bundle, "Also write what a bug report needs to this file")
          ->check(not_empty());
  doctor.add_option("--config", options.config_files, "A server.properties for the bundle; may be repeated")
      ->allow_extra_args(false)
      ->needs(bundle);
  doctor.add_option("--log", options.log_files, "A node's output for the bundle; may be repeated")
      ->allow_extra_args(false)
      ->needs(bundle);
}

void add_quorum_commands(Commands& commands, CLI::App& cluster) {
  auto& options = commands.options<ControllerOptions>();
  CLI::App& add = commands.add_tool(cluster, "add-controller", "Make a running controller a voter",
                                    add_controller, options);
  CLI::App& remove = commands.add_tool(cluster, "remove-controller", "Take a controller out of the voters",
                                       remove_controller, options);
  for (CLI::App* each : {&add, &remove})
    each->add_option("id,--controller-id", options.id, "Its node.id")
        ->required()
        ->check(between(0, INT32_MAX));
  add.add_option("--address", options.address,
                 "Its controller listener as host:port; only needed beside Kafka's nodes");
  commands.add_yes(remove);
  commands.add_tool(cluster, "make-dynamic",
                    "Move the voters from controller.quorum.voters into the log, for good",
                    make_quorum_dynamic, options);

  auto& recovery = commands.options<RecoverOptions>();
  ToolOptions& tool = commands.tool();
  CLI::App& recover = commands.add_command(
      cluster, "recover", "Rebuild, offline, a quorum whose majority is gone for good",
      [&tool, &recovery] { return Commands::status_of(recover_quorum(tool, recovery), tool.json); });
  recover
      .add_option("-c,--config", recovery.file,
                  "The server.properties of the stopped controller that is to begin the new quorum")
      ->required();
  recover
      .add_option("--from", recovery.from,
                  "Another node's metadata.log.dir, or a copy of it; may be repeated")
      ->check(not_empty());
  recover.add_option("--lost", recovery.lost, "The brokers whose disks are gone, as 1,2")->delimiter(',');
  recover.add_flag("--dry-run", recovery.dry_run, "Only compare the copies, and say what may be lost");
  recover.add_flag("--json", tool.json, "Print JSON");
  commands.add_yes(recover);
}

}  // namespace

void add_cluster_commands(Commands& commands, CLI::App& app) {
  CLI::App& cluster = *app.add_subcommand("cluster", "See and change a cluster's brokers and controllers");
  cluster.require_subcommand(1);
  add_status(commands, cluster);
  add_balance_commands(commands, cluster);
  add_doctor(commands, app);
  add_quorum_commands(commands, cluster);
}

}  // namespace skidway::cli
