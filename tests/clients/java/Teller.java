import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A teller of the bank, on the Java client. tests/harness/bank.py says what it takes and does. */
public final class Teller {
  public static void main(String[] arguments) {
    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("group.id", arguments[1]);
    settings.put("group.instance.id", arguments[2]);
    settings.put("transactional.id", arguments[2]);
    for (var key : List.of("session.timeout.ms", "transaction.timeout.ms", "request.timeout.ms")) {
      settings.put(key, arguments[3]);
    }
    settings.put("socket.connection.setup.timeout.ms", arguments[3]);
    settings.put("heartbeat.interval.ms", "200");
    settings.put("fetch.max.wait.ms", "100");
    settings.put("max.poll.records", "50");
    settings.put("auto.offset.reset", "earliest");
    settings.put("enable.auto.commit", "false");
    settings.put("isolation.level", "read_committed");
    while (true) {
      try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
          var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        serve(arguments[1], consumer, producer);
      } catch (KafkaException | IllegalStateException fatal) {
        System.err.println("starting anew after " + fatal);
      }
    }
  }

  private static void serve(
      String bank, KafkaConsumer<String, String> consumer, KafkaProducer<String, String> producer) {
    producer.initTransactions();
    consumer.subscribe(List.of(bank + "-transfers"));
    for (int turn = 1; ; ) {
      var transfers = consumer.poll(Duration.ofSeconds(1));
      if (transfers.isEmpty()) continue;
      producer.beginTransaction();
      try {
        book(bank + "-ledger", transfers, producer);
        producer.sendOffsetsToTransaction(transfers.nextOffsets(), consumer.groupMetadata());
        producer.flush();
        if (turn++ % 10 != 0) {
          producer.commitTransaction();
          continue;
        }
      } catch (KafkaException refusal) {
        System.err.println("aborting after " + refusal);
      }
      producer.abortTransaction();
      transfers.partitions().forEach(each -> consumer.seek(each, transfers.records(each).get(0).offset()));
    }
  }

  private static void book(
      String ledger, ConsumerRecords<String, String> transfers, KafkaProducer<String, String> producer) {
    for (var transfer : transfers) {
      var words = transfer.value().split(" ");
      producer.send(new ProducerRecord<>(ledger, words[1], words[0] + " -" + words[3]));
      producer.send(new ProducerRecord<>(ledger, words[2], words[0] + " +" + words[3]));
    }
  }
}
