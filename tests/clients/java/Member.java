import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A member of a group, on the Java client. tests/harness/members.py says what it takes and prints. */
public final class Member implements ConsumerRebalanceListener {
  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("group.id", arguments[1]);
    settings.put("auto.offset.reset", "earliest");
    settings.put("enable.auto.commit", "false");
    settings.put("fetch.max.wait.ms", "100");
    var protocol = arguments[3];
    if (protocol.equals("consumer")) {
      settings.put("group.protocol", "consumer");
    } else {
      var assignor = protocol.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
      settings.put("partition.assignment.strategy", assignor.getName());
      settings.put("session.timeout.ms", arguments[4]);
      settings.put("heartbeat.interval.ms", "200");
    }
    if (arguments.length > 5) settings.put("group.instance.id", arguments[5]);

    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(arguments[2]), new Member());
      while (System.in.available() == 0) {
        var records = consumer.poll(Duration.ofMillis(50));
        if (records.isEmpty()) continue;
        records.forEach(record -> say("read", record.partition(), record.offset()));
        try {
          consumer.commitSync(records.nextOffsets());
          records.nextOffsets().forEach((where, next) -> say("committed", where.partition(), next.offset()));
        } catch (KafkaException refusal) {
          System.err.println(refusal);
        }
      }
    }
  }

  private static void say(String event, int partition, long offset) {
    System.out.println(event + " " + partition + " " + offset);
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    partitions.forEach(each -> System.out.println("assigned " + each.partition()));
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    partitions.forEach(each -> System.out.println("revoked " + each.partition()));
  }
}
