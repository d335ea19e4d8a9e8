"""A Kafka Streams application with exactly_once_v2 counts exactly, across a broker's and its own kill -9."""

import random
import subprocess
from collections import Counter, defaultdict
from contextlib import ExitStack, closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from harness import clients, programs, transactions
from harness.cluster import combined
from harness.transactions import Partition

WORDS = [f"word{number}" for number in range(30)]


class WordCount:
    """The application, with what it has been given and what it has answered."""

    def __init__(self, cluster, folder, stack):
        self.cluster, self.folder = cluster, folder
        jars = [f"{programs.reference_jars()}-streams/*", f"{programs.reference_jars()}/*"]
        source = clients.SOURCES / "streams" / "WordCount.java"
        programs.run([*clients.JAVAC, "-cp", ":".join(jars), "-d", folder, source])
        # RocksDB unpacks itself into the temporary folder, and a kill would leave it there.
        flags = [*programs.QUICK_JVM, f"-Djava.io.tmpdir={folder}"]
        self.command = programs.java("WordCount", flags, classes=[folder, jars[0]])
        self.chance, self.given, self.answered = random.Random(1), Counter(), defaultdict(list)
        client = {"bootstrap.servers": cluster.bootstrap, "log_level": 2}
        self.writer = Producer(client | {"enable.idempotence": True})
        reading = {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
        self.reader = stack.enter_context(closing(Consumer(client | reading | {"fetch.wait.max.ms": 50})))
        self.reader.assign([TopicPartition("counts", 0, OFFSET_BEGINNING)])
        self.start()
        stack.callback(self.kill)

    def start(self):
        self.process = subprocess.Popen(
            programs.tethered([*self.command, self.cluster.bootstrap, self.folder])
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def give_lines(self):
        for _ in range(20):
            line = self.chance.choices(WORDS, k=5)
            self.given.update(line)
            self.writer.produce("lines", " ".join(line), partition=self.chance.randrange(3))

    def wait_until_in_a_transaction(self):
        counts = Partition(self.cluster, "counts")

        def has_uncommitted_counts():
            assert self.process.poll() is None, "the application has ended"
            self.give_lines()
            return counts.offset(isolation_level=0) > counts.offset()

        self.cluster.wait_for("counts that are not committed yet", has_uncommitted_counts)

    def check_counts(self):
        def has_caught_up():
            assert self.process.poll() is None, "the application has ended"
            for message in self.reader.consume(100_000, 0.05):
                assert not message.error(), message.error()
                self.answered[message.key().decode()].append(int(message.value()))
            return all(len(self.answered[word]) >= count for word, count in self.given.items())

        self.cluster.wait_for("every word to be counted", has_caught_up, timeout=180)
        assert self.answered == {word: list(range(1, count + 1)) for word, count in self.given.items()}


def test_counts_are_exact_across_kills(start_cluster, kind, tmp_path):
    # Streams leaves the replica count of its own topics to the cluster.
    settings = transactions.small_state_topics(3, partitions=3) | {"default.replication.factor": 3}
    cluster = start_cluster(combined(kind, 3), settings)
    cluster.create_topic("lines", partitions=3)
    cluster.create_topic("counts")
    with ExitStack() as stack:
        application = WordCount(cluster, tmp_path, stack)
        application.give_lines()
        application.check_counts()

        application.wait_until_in_a_transaction()
        application.kill()
        application.start()
        application.check_counts()

        leader = cluster.leader("word-count-totals-changelog")
        application.wait_until_in_a_transaction()
        leader.kill()
        application.give_lines()
        application.check_counts()
        assert cluster.partitions("word-count-totals-repartition")
