"""A bank keeps its total and applies each transfer once, while brokers and tellers are killed and frozen."""

from contextlib import ExitStack

import pytest

from harness import transactions
from harness.bank import Bank, check_ledger, entries_of
from harness.cluster import combined
from harness.groups import Group
from harness.node import kill_together

PATIENCE_MS = 3000
SETTINGS = transactions.small_state_topics(3, partitions=3) | {
    "group.min.session.timeout.ms": PATIENCE_MS,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}


def freeze_within_a_transaction(cluster, teller, frozen):
    def is_ongoing():
        return transactions.describe(cluster, teller.name).transaction_state == "Ongoing"

    def caught():
        if not is_ongoing():
            return False
        with ExitStack() as attempt:
            attempt.enter_context(teller.frozen())
            if not is_ongoing():
                return False
            frozen.enter_context(attempt.pop_all())
            return True

    cluster.wait_for(f"{teller.name} to be in a transaction", caught, interval=0.01)


@pytest.mark.parametrize(
    "clients",
    [("java", "confluent-kafka"), pytest.param(("franz-go",), marks=pytest.mark.go)],
    ids=" and ".join,
)
def test_each_transfer_is_applied_once(start_cluster, kind, tmp_path, clients):
    cluster = start_cluster(combined(kind, 3), SETTINGS)
    with ExitStack() as running:
        banks = [Bank(cluster, client, tmp_path, running, PATIENCE_MS) for client in clients]

        def wait_until_flowing():
            for bank in banks:
                bank.wait_until_flowing()

        # The second teller takes over from the first, which then wakes up as a zombie.
        with ExitStack() as frozen:
            for bank in banks:
                freeze_within_a_transaction(cluster, bank.tellers[0], frozen)
            wait_until_flowing()
        for bank in banks:
            with ExitStack() as frozen:
                freeze_within_a_transaction(cluster, bank.tellers[1], frozen)
                bank.tellers[1].kill()
            bank.tellers[1].start()
        wait_until_flowing()

        coordinator = transactions.coordinator(cluster, banks[0].tellers[0].name)
        coordinator.kill()
        wait_until_flowing()
        cluster.restart(coordinator)
        cluster.wait_for_isr(transactions.STATE_TOPIC, cluster.brokers)
        with Group(cluster, banks[-1].name).node.frozen():
            wait_until_flowing()
        kill_together(cluster.nodes)
        cluster.restart(*cluster.nodes)
        wait_until_flowing()
        for bank in banks:
            print(bank.audit())


def test_the_audit_finds_a_torn_a_lost_and_a_repeated_transfer():
    def check(*entries):
        check_ledger({(0, offset): entry for offset, entry in enumerate(entries)}, transfers=2)

    first, second = entries_of(0), entries_of(1)
    check(*first, *second)
    for wrong in ((*first, second[0]), first, (*first, *second, *second)):
        with pytest.raises(AssertionError):
            check(*wrong)
