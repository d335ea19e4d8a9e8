import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Materialized;

/** Counts the words of the topic `lines` into `counts`, exactly once. Takes BOOTSTRAP STATE_FOLDER. */
public final class WordCount {
  public static void main(String[] arguments) {
    var settings = new Properties();
    settings.put("application.id", "word-count");
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("state.dir", arguments[1]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    // Every step of every count is written out, so that one which is lost or repeated shows.
    settings.put("statestore.cache.max.bytes", "0");
    settings.put("repartition.purge.interval.ms", "500");
    settings.put("group.instance.id", "counter");
    settings.put("heartbeat.interval.ms", "200");

    var builder = new StreamsBuilder();
    builder
        .<String, String>stream("lines")
        .flatMapValues(line -> List.of(line.split(" ")))
        .groupBy((key, word) -> word)
        .count(Materialized.as("totals"))
        .toStream()
        .mapValues(count -> count.toString())
        .to("counts");
    var streams = new KafkaStreams(builder.build(), settings);
    streams.setUncaughtExceptionHandler(error -> StreamThreadExceptionResponse.SHUTDOWN_CLIENT);
    streams.start();
  }
}
