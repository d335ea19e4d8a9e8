import java.io.FileReader;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Visits with each file of settings in turn. tests/harness/security.py says what it takes and prints. */
public final class Visitor {
  public static void main(String[] arguments) throws Exception {
    var value = new byte[Integer.parseInt(arguments[2])];
    new Random().nextBytes(value);
    for (var file : Arrays.copyOfRange(arguments, 3, arguments.length)) {
      var settings = new Properties();
      try (var reader = new FileReader(file)) {
        settings.load(reader);
      }
      settings.put("bootstrap.servers", arguments[0]);
      settings.put("fetch.max.wait.ms", "10");
      settings.put("enable.idempotence", "false");
      var tokens = settings.getProperty("sasl.oauthbearer.token.endpoint.url", "");
      System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", tokens);
      try {
        System.out.println(visit(settings, new TopicPartition(arguments[1], 0), value));
      } catch (ExecutionException | KafkaException refusal) {
        Throwable cause = refusal;
        while (cause.getCause() != null) cause = cause.getCause();
        System.out.println(cause);
      }
    }
  }

  private static String visit(Properties settings, TopicPartition place, byte[] value) throws Exception {
    long offset;
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
      offset = producer.send(new ProducerRecord<>(place.topic(), 0, null, value)).get().offset();
    }
    try (var consumer =
        new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      consumer.assign(List.of(place));
      consumer.seek(place, offset);
      var records = consumer.poll(Duration.ofSeconds(60)).records(place);
      return !records.isEmpty() && Arrays.equals(records.get(0).value(), value) ? "admitted" : "lost";
    }
  }
}
