"""Shows that the simulator has teeth: plants real bugs in a copy of the tree, one at a time.

A bug is a piece of the source and what takes its place. Spaces do not count.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Simulation:
    program: str
    tests: str
    # For a bug in a file of src/ that starts so, it runs before the others.
    first_for: tuple[str, ...] = ()


SIMULATIONS = (
    Simulation("sim_cluster", "Faults.*"),
    Simulation("unit_raft", "*Quorum*", ("raft/",)),
    Simulation("sim_cluster", "Groups.*", ("coordinator/group/",)),
    Simulation(
        "sim_cluster",
        "Transactions.*",
        (
            "coordinator/transaction/",
            "broker/transaction",
            "log/aborts",
            "log/sieve",
            "log/producer_state",
            "coordinator/group/offsets",
        ),
    ),
    Simulation("sim_cluster", "Reassignments.*", ("controller/leadership",)),
    Simulation("sim_cluster", "-Reassignments.*:Faults.*:Groups.*:Transactions.*"),
)


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    sound: str
    planted: str

    def planted_in(self, source: str) -> str:
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", self.sound)))
        changed, count = re.subn(pattern, lambda _: self.planted, source)
        if count != 1:
            raise ValueError(f"'{self.name}' fits {count} places in src/{self.file}: bring it up to date")
        return changed


BUGS = (
    Bug(
        "vote-not-stored",
        "raft/driver.cc",
        "if (promise == stored_promise_) return true;",
        "if (promise.epoch.known()) return true;",
    ),
    Bug(
        "vote-for-a-shorter-log",
        "raft/election.cc",
        "|| ballot.log_end < moment.log_end) return false;",
        ") return false;",
    ),
    Bug(
        "two-voter-changes-at-once",
        "raft/driver_voters.cc",
        "leaders_high_watermark() >= log_->membership_offset()",
        "leaders_high_watermark().known()",
    ),
    Bug(
        "truncation-keeps-a-voter-change",
        "raft/metadata_log.cc",
        "memberships_.erase(memberships_.upper_bound(log_.end_offset()), memberships_.end());",
        "",
    ),
    Bug("commit-of-an-old-epoch", "raft/progress.cc", "held > epoch_start_ ? held : Offset()", "held"),
    Bug("commit-without-a-majority", "raft/progress.cc", "ends.at(voters.majority() - 1)", "ends.at(0)"),
    Bug(
        "voter-acknowledges-before-its-sync", "raft/driver_following.cc", "log_->synced_end()", "log_->end()"
    ),
    Bug(
        "quorum-leader-counts-what-it-has-not-synced",
        "raft/driver_leading.cc",
        "majority_offset(voters(), log_->records().durable_offset())",
        "majority_offset(voters(), end_offset())",
    ),
    Bug(
        "reply-before-the-commit",
        "controller/term.cc",
        "if (commit_waiters_.empty() && written_ <= released_) return waiter(true);",
        "if (commit_waiters_.empty()) return waiter(true);",
    ),
    Bug(
        "leader-from-outside-the-isr",
        "controller/leadership.cc",
        "partition.isr.empty() ? partition.elr : partition.isr;",
        "partition.replicas;",
    ),
    Bug(
        "unclean-stop-ignored",
        "controller/membership.cc",
        "unclean ? Records::maybe_lost : Records::kept",
        "Records::kept",
    ),
    Bug("shortest-log-elected", "controller/log_ends.cc", "end > best_end", "end < best_end"),
    Bug(
        "journal-not-synced",
        "log/journal.cc",
        "buffer.span())); return half->file->sync();",
        "buffer.span())); return {};",
    ),
    Bug(
        "acknowledgement-before-sync",
        "log/log_sync.cc",
        "durable = std::max(synced_offset_, journalled_offset_);",
        "durable = written_offset_;",
    ),
    Bug(
        "follower-fetches-before-its-sync",
        "replication/fetcher.cc",
        "return partition->log().durable_offset() < partition->log().end_offset();",
        "return !partition->log().durable_offset().known();",
    ),
    Bug(
        "truncation-to-the-high-watermark",
        "replication/fetcher.cc",
        "const Key key(partition->topic_id(), partition->name().partition);",
        "const Key key(partition->topic_id(), partition->name().partition);"
        "partition->truncate_to(partition->high_watermark());",
    ),
    Bug(
        "divergence-ignored",
        "replication/partition.cc",
        "end.epoch < position.last_fetched_epoch || end.end_offset < position.offset",
        "log_->end_offset() < position.offset",
    ),
    Bug(
        "joining-the-isr-early",
        "replication/partition_isr.cc",
        "position.offset >= std::max(high_watermark_, epoch_start_offset_);",
        "true;",
    ),
    Bug(
        "high-watermark-ignores-followers",
        "replication/partition_isr.cc",
        "if (follower.end_offset < reached && holds_high_watermark(follower))",
        "if (follower.end_offset < reached && !follower.id.known())",
    ),
    Bug(
        "acknowledgement-below-the-least-isr",
        "replication/partition_isr.cc",
        "return assignment_.isr.size() >= assignment_.least_isr",
        "return assignment_.isr.size() + 1 >= assignment_.least_isr",
    ),
    Bug(
        "consumers-read-past-the-high-watermark",
        "replication/partition.cc",
        "to_the_end ? log_->end_offset() : high_watermark_;",
        "to_the_end ? log_->end_offset() : log_->written_offset();",
    ),
    Bug(
        "retries-stored-twice",
        "log/log.cc",
        "if (original.known())",
        "if (original.known() && failure_)",
    ),
    Bug(
        "tombstones-go-by-time-alone",
        "replication/partition_marks.cc",
        "Offset least = compacted_offset();",
        "Offset least = compacted_offset(); if (least.known()) return least;",
    ),
    Bug(
        "journal-restores-removed-segments",
        "log/log_archive.cc",
        "if (!ever_journalled_) return archive_below(bound);",
        "if (bound.known()) return archive_below(bound);",
    ),
    Bug(
        "compacted-segment-not-synced",
        "log/rewrite.cc",
        "SKIDWAY_TRY(SKIDWAY_TRY(segment_.file())->sync());",
        "",
    ),
    Bug(
        "commit-answered-at-once",
        "coordinator/shard.cc",
        "replication::Acks::all",
        "replication::Acks::none",
    ),
    Bug(
        "partition-given-before-its-release",
        "coordinator/group/reconciliation.cc",
        "if (!held.contains(partition) ||",
        "if (!held.contains(partition) || target_epoch > 0 ||",
    ),
    Bug(
        "former-owner-commits",
        "coordinator/group/consumer_group.cc",
        "return found != held->end() && found->second <= epoch;",
        "return found == held->end() || found->second <= epoch;",
    ),
    Bug(
        "markers-before-the-decision-commits",
        "coordinator/transaction/transaction_shard.cc",
        "shard_.after_commit([this, &id, &entry](ErrorCode error) {"
        " if (error == ErrorCode::none) begin_markers(id, entry); });",
        "entry.timer.start(0ms, [this, &id, &entry] { begin_markers(id, entry); });",
    ),
    Bug(
        "decision-answered-before-its-commit",
        "coordinator/transaction/transaction_shard.cc",
        "shard_.has_committed(entry.batch) ?",
        "shard_.has_committed(0) ?",
    ),
    Bug(
        "next-coordinator-sends-no-markers",
        "coordinator/transaction/transaction_shard.cc",
        "for (auto& [id, entry] : entries_) watch(id, entry);",
        "for (auto& [id, entry] : entries_) if (!entry.transaction.is_ending()) watch(id, entry);",
    ),
    Bug(
        "refused-marker-counts",
        "coordinator/transaction/transaction_shard_markers.cc",
        "receipt == ErrorCode::none ||",
        "receipt != ErrorCode::request_timed_out ||",
    ),
    Bug(
        "fenced-producer-goes-on",
        "coordinator/transaction/transaction.cc",
        "claimed.epoch == current.producer.epoch ? ErrorCode::none",
        "claimed.epoch <= current.producer.epoch ? ErrorCode::none",
    ),
    Bug(
        "records-without-verification",
        "broker/transaction_gate.cc",
        "open || !checks ?",
        "open || !checks || !claim.adds_partition ?",
    ),
    Bug(
        "aborted-list-ends-early",
        "log/aborts.cc",
        "entry.last_stable_offset >= to",
        "entry.marker_offset >= to",
    ),
    Bug(
        "compaction-keeps-aborted-keys",
        "log/sieve.cc",
        "batch.is_control() || is_aborted(batch)",
        "batch.is_control()",
    ),
    Bug(
        "snapshot-forgets-open-transactions",
        "log/producer_state.cc",
        "store_big_endian(at + 38, producer.transaction_start.value);",
        "store_big_endian(at + 38, int64_t{-1});",
    ),
    Bug(
        "aborted-offsets-count",
        "coordinator/group/offsets.cc",
        "if (commit && !vanished(partition.topic, own->second))",
        "if (!vanished(partition.topic, own->second))",
    ),
    Bug(
        "reassignment-does-not-wait-for-new-replicas",
        "controller/leadership.cc",
        "void Leadership::end_reassignment(Partition& partition) {",
        "void Leadership::end_reassignment(Partition& partition) {"
        "for (const NodeId added : without(partition.adding_replicas, partition.isr))"
        "partition.isr.push_back(added);",
    ),
)


def first_failure(tree: Path, changed_file: str = "") -> str | None:
    """Builds and runs the simulations, and gives the first that fails."""
    build = tree / "build"
    for each in sorted(SIMULATIONS, key=lambda each: not changed_file.startswith(each.first_for)):
        subprocess.run(
            ["cmake", "--build", build, "--target", each.program], check=True, stdout=subprocess.DEVNULL
        )
        command = [str(build / "tests" / each.program), f"--gtest_filter={each.tests}", "--gtest_fail_fast"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            test: str = re.findall(r"\[ RUN +\] (\S+)", done.stdout.split("[  FAILED  ]")[0])[-1]
            return " ".join([test, *re.findall(r"SKIDWAY_SIM_SEEDS=\S+", done.stdout)[:1]])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all of them")
    names = parser.parse_args().names
    if unknown := set(names) - {bug.name for bug in BUGS}:
        parser.error(f"there is no bug called {', '.join(sorted(unknown))}")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "skidway"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build*", ".*", "*-data"))
        settings = ["-DCMAKE_BUILD_TYPE=Release", "-DSKIDWAY_TESTS=ON"]
        subprocess.run(
            ["cmake", "-B", "build", "-G", "Ninja", *settings],
            cwd=tree,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        if failure := first_failure(tree):
            sys.exit(f"{failure} fails with no bug planted")
        for bug in (bug for bug in BUGS if not names or bug.name in names):
            path = tree / "src" / bug.file
            sound = path.read_text()
            path.write_text(bug.planted_in(sound))
            failure = first_failure(tree, bug.file)
            path.write_text(sound)
            missed += failure is None
            print(f"{bug.name}: {f'caught by {failure}' if failure else 'MISSED'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
