#include "cli/diagnosis.h"

#include <algorithm>
#include <set>

#include "cli/brokers.h"
#include "cli/output.h"
#include "cli/together.h"

namespace skidway::cli {
namespace {

using runtime::Task;
using Kind = Listener::Kind;
using Names = std::vector<std::string>;

// `setting` is where the address came from.
Finding about_listener(const Listener& listener, std::string_view setting, std::string subject) {
  const auto finding = [&](const char* kind, std::string advice) {
    return Finding{true, kind, listener.description, std::move(advice), {subject}};
  };
  switch (listener.kind) {
    case Kind::controller:
      return finding("listener-controller",
                     fmt::format("Put the port of a broker's listener in {}", setting));
    case Kind::sasl:
    case Kind::tls:
      return finding(listener.kind == Kind::tls ? "listener-tls" : "listener-sasl",
                     fmt::format("Give clients a security.protocol to match, as with --command-config here, "
                                 "or correct the port in {}",
                                 setting));
    case Kind::unwelcoming:
      return finding("listener-refuses",
                     "Make the client's security.protocol, certificates and password match the listener's");
    case Kind::http:
    case Kind::foreign:
      return finding(
          listener.kind == Kind::http ? "listener-http" : "listener-foreign",
          fmt::format("Another program has that port. Correct {}; a proxy must pass plain TCP", setting));
    case Kind::silent:
      return finding(
          "listener-silent",
          "The node is starting, frozen or overloaded, or a proxy has nothing behind it. See the node's log");
    default:
      return finding(
          "address-unreachable",
          fmt::format("See that the node runs, that no firewall is in the way, and that {} has a name "
                      "and port that work from this machine",
                      setting));
  }
}

void examine_brokers(const Survey& survey, Findings& findings) {
  std::set<NodeId> down;
  for (const Survey::Partition& partition : survey.partitions) {
    for (const NodeId id : partition.replicas) {
      if (survey.broker(id) == nullptr) down.insert(id);
    }
  }
  for (const Survey::Broker& broker : survey.brokers) {
    const std::string id = broker.id.to_string();
    if (broker.fenced) {
      down.insert(broker.id);
    } else if (broker.impostor) {
      findings.push_back(
          {true,
           "address-wrong-node",
           fmt::format("Broker {} advertises {}, which reaches {}", id, broker.address, *broker.impostor),
           "Give each broker an address of its own in advertised.listeners. Brokers cannot share one "
           "behind a load balancer",
           {id}});
    } else if (!broker.answers()) {
      findings.push_back(about_listener(broker.listener, "the broker's advertised.listeners", id));
      findings.back().what = fmt::format("Clients cannot use the address that broker {} advertises: {}", id,
                                         findings.back().what);
    } else if (broker.drained) {
      findings.push_back({false,
                          "broker-drained",
                          fmt::format("Broker {} is drained, so the others do its leading", id),
                          fmt::format("When its maintenance is over, run `skidway cluster resume {}`", id),
                          {id}});
    }
  }
  for (const NodeId id : down) {
    findings.push_back(
        {true,
         "broker-down",
         fmt::format("Broker {} is down, or cannot reach the controllers", id),
         fmt::format("Start it, or see its log. If it is gone for good, start an empty node with its "
                     "id, or run `skidway cluster {}`",
                     survey.broker(id) != nullptr ? fmt::format("decommission {}", id) : "balance --execute"),
         {id.to_string()}});
  }
}

void examine_quorum(const Survey& survey, Findings& findings) {
  if (!survey.quorum) {
    const Error& error = survey.quorum.error();
    if (error.kind == Failure::unsupported) {
      findings.push_back(
          {false, "not-checked", "The quorum was not checked: " + error.message, "", {"quorum"}});
    } else {
      findings.push_back(
          {true, "quorum-leaderless", fmt::format("No leader of the quorum answers ({})", error.message),
           "Start the controllers until a majority runs, and see that they reach each other. If the "
           "majority is gone for good, see `skidway cluster recover --help`"});
    }
    return;
  }
  const Survey::Quorum& quorum = *survey.quorum;
  Names voters;
  for (const Survey::Replica& voter : quorum.voters) {
    voters.push_back(voter.id.to_string());
    if (voter.caught_up) continue;
    if (std::ranges::any_of(quorum.observers, [&](const auto& each) {
          return each.id == voter.id && each.directory != voter.directory && each.caught_up;
        })) {
      findings.push_back(
          {true,
           "voter-behind",
           fmt::format("Voter {} runs with another metadata directory, and does not vote", voter.id),
           "A skidway quorum takes a fresh directory once it has caught up. If this lasts, run `skidway "
           "cluster remove-controller` and then `add-controller` for it",
           {voters.back()}});
      continue;
    }
    const std::string lag = voter.lag
                                ? fmt::format("is not keeping up with the quorum's leader, and lacks {}",
                                              counted(*voter.lag, "record", "records"))
                                : "has not been heard from by the quorum's leader";
    findings.push_back(
        {true,
         "voter-behind",
         fmt::format("Voter {} {}", voter.id, lag),
         "Start it, or see its log, its disk and its link to the other controllers. Stop no other "
         "controller meanwhile",
         {voters.back()}});
  }
  const char* add = "`skidway cluster add-controller`";
  if (voters.size() == 2) {
    findings.push_back({true, "quorum-of-two", "The quorum has two voters, so it stops when either does",
                        fmt::format("Add a third with {}", add), voters});
  } else if (voters.size() == 1 && survey.brokers.size() > 1) {
    findings.push_back({false, "quorum-of-one",
                        "The quorum has one voter, so no leader can change while that is down",
                        fmt::format("Add two more with {}", add), voters});
  }
}

void examine_partitions(const Survey& survey, Findings& findings) {
  struct Trouble {
    Names names;
    std::set<NodeId> missing;
  } offline, below_minimum, short_of_replicas;
  Names lone;
  for (const Survey::Partition& each : survey.partitions) {
    if (each.replicas.size() == 1 && (lone.empty() || lone.back() != each.name.topic))
      lone.push_back(each.name.topic);
    const std::vector<NodeId> missing = each.is_offline() ? each.replicas : each.missing();
    if (missing.empty()) continue;
    Trouble& trouble = each.is_offline()         ? offline
                       : each.is_below_minimum() ? below_minimum
                                                 : short_of_replicas;
    trouble.names.push_back(each.name.to_string());
    trouble.missing.insert(missing.begin(), missing.end());
  }
  const auto add = [&](const Trouble& trouble, const char* kind, std::string_view state,
                       std::string_view advice) {
    if (trouble.names.empty()) return;
    findings.push_back(
        {true, kind,
         fmt::format("{} {}: {}", counted(std::ssize(trouble.names), "partition is", "partitions are"), state,
                     some_of(trouble.names)),
         fmt::format("Bring back the {} {}. {}",
                     trouble.missing.size() == 1 ? "replicas on broker" : "replicas on brokers",
                     ids_as_text({trouble.missing.begin(), trouble.missing.end()}), advice),
         trouble.names});
  };
  const char* catching_up =
      "One that has just started catches up by itself; otherwise see its log and its disks";
  add(offline, "partitions-offline", "offline",
      "An unclean election is the last resort, since it can lose acknowledged records");
  add(below_minimum, "partitions-below-min-isr", "below min.insync.replicas, where acks=all is refused",
      catching_up);
  add(short_of_replicas, "partitions-short", "short of replicas", catching_up);
  if (lone.empty()) return;
  const bool has_room = survey.brokers.size() > 1;
  findings.push_back({has_room, "topics-one-copy",
                      fmt::format("{} only one copy, which a failed disk would take: {}",
                                  counted(std::ssize(lone), "topic has", "topics have"), some_of(lone)),
                      fmt::format("{} `skidway topic alter {} --replication-factor {}`",
                                  has_room ? "Run" : "Add two brokers, and run", lone.front(),
                                  survey.brokers.size() == 2 ? 2 : 3),
                      lone});
}

void examine_disks(const Survey::Broker& broker, const Thresholds& thresholds, Findings& findings) {
  if (!broker.disks) {
    findings.push_back(
        {false,
         "not-checked",
         fmt::format("The disks of broker {} were not checked: {}", broker.id, broker.disks.error().message),
         "",
         {"disks"}});
    return;
  }
  for (const Survey::Disk& disk : *broker.disks) {
    const std::string name = fmt::format("Directory {} of broker {}", disk.path, broker.id);
    const Names subjects{fmt::format("{}:{}", broker.id, disk.path)};
    const char* make_room =
        "Lower retention.ms or retention.bytes, delete a topic, or add a disk or a broker and run `skidway "
        "cluster balance`";
    if (!disk.online) {
      findings.push_back({true, "disk-offline", name + " is offline",
                          "The node's log names the cause. Repair the disk or put an empty one in its place, "
                          "and restart the node",
                          subjects});
    } else if (disk.usable_bytes >= 0 && disk.usable_bytes < broker.reserve_bytes) {
      findings.push_back(
          {true, "disk-full",
           fmt::format("{} has {} free, which is less than log.dir.reserve.bytes, so producers are refused",
                       name, readable_size(disk.usable_bytes)),
           make_room, subjects});
    } else if (disk.used_percent() >= thresholds.disk_percent) {
      findings.push_back({true, "disk-filling",
                          fmt::format("{} is {}% full, with {} free", name, disk.used_percent().value_or(0),
                                      readable_size(disk.usable_bytes)),
                          make_room, subjects});
    }
  }
}

// Their queries wait for leaders and coordinators, so they run only where they can be answered.
Task<> examine_clients(runtime::Loop& loop, Diagnosis& diagnosis, Thresholds thresholds) {
  const Survey& survey = *diagnosis.survey;
  // Each has connections of its own, since one that is cancelled leaves requests behind.
  Brokers for_groups(loop, {*diagnosis.entry}), for_transactions(loop, {*diagnosis.entry});
  Result<Findings> groups = fail(Failure::timed_out, "that takes too long"), transactions = groups;
  std::vector<Task<>> tasks;
  if (std::ranges::any_of(survey.brokers, [](const auto& each) { return !each.fenced && !each.answers(); })) {
    groups = transactions = fail(Failure::other, "a broker cannot be reached");
  } else {
    tasks.push_back(store(examine_groups(for_groups, thresholds), groups));
    if (std::ranges::any_of(survey.partitions, &Survey::Partition::is_offline)) {
      transactions = fail(Failure::other, "a partition is offline");
    } else {
      tasks.push_back(store(examine_transactions(for_transactions, thresholds), transactions));
    }
  }
  co_await together(loop, std::move(tasks), request_timeout + Millis(thresholds.watch_ms));
  const auto add = [&](const Result<Findings>& found, const char* subject) {
    if (found) {
      std::ranges::copy(*found, std::back_inserter(diagnosis.findings));
    } else {
      diagnosis.findings.push_back(
          {false,
           "not-checked",
           fmt::format("The {} were not checked: {}", subject, found.error().message),
           "",
           {subject}});
    }
  };
  add(groups, "groups");
  add(transactions, "transactions");
}

// Returns the first that is a broker.
Task<std::optional<Endpoint>> examine_bootstrap(runtime::Loop& loop, std::vector<Endpoint> servers,
                                                Findings& findings) {
  std::vector<Listener> listeners(servers.size());
  std::vector<Task<>> probes;
  for (size_t i = 0; i < servers.size(); ++i) probes.push_back(store(probe(loop, servers[i]), listeners[i]));
  co_await together(loop, std::move(probes));
  std::optional<size_t> first;
  for (size_t i = 0; i < servers.size(); ++i) {
    const std::string address = servers[i].to_string();
    if (listeners[i].kind != Kind::broker) {
      findings.push_back(about_listener(listeners[i], "--bootstrap-server", address));
      findings.back().what = "A bootstrap server cannot be used: " + findings.back().what;
    } else if (!first) {
      first = i;
    } else if (listeners[i].cluster_id != listeners[*first].cluster_id) {
      findings.push_back(
          {true,
           "bootstrap-two-clusters",
           fmt::format("The bootstrap servers {} and {} are in different clusters", servers[*first], address),
           "Nodes that should be one cluster need the same controller.quorum.bootstrap.servers from their "
           "first start",
           {address}});
    }
  }
  co_return first ? std::optional(servers[*first]) : std::nullopt;
}

}  // namespace

Findings examine(const Survey& survey, const Thresholds& thresholds) {
  Findings findings;
  examine_brokers(survey, findings);
  examine_quorum(survey, findings);
  for (const Survey::Broker& broker : survey.brokers) {
    if (broker.answers()) examine_disks(broker, thresholds, findings);
  }
  examine_partitions(survey, findings);
  return findings;
}

Task<Diagnosis> diagnose(runtime::Loop& loop, std::vector<Endpoint> bootstrap_servers,
                         Thresholds thresholds) {
  Diagnosis diagnosis;
  const std::optional<Endpoint> entry =
      co_await examine_bootstrap(loop, bootstrap_servers, diagnosis.findings);
  if (!entry) co_return diagnosis;
  Result<Survey> survey = co_await survey_cluster(loop, *entry);
  if (!survey) {
    diagnosis.findings.push_back({true,
                                  "cluster-not-described",
                                  "The cluster could not be examined: " + survey.error().message,
                                  "Try again, or through another broker",
                                  {entry->to_string()}});
    co_return diagnosis;
  }
  std::ranges::move(examine(*survey, thresholds), std::back_inserter(diagnosis.findings));
  diagnosis.entry = entry;
  diagnosis.survey = std::move(*survey);
  co_await examine_clients(loop, diagnosis, thresholds);
  std::ranges::stable_partition(diagnosis.findings, &Finding::is_problem);
  co_return diagnosis;
}

}  // namespace skidway::cli
