// docs/settings.md is this file's rendering of the table. Run with SKIDWAY_UPDATE_DOCS set to rewrite it.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "config/table.h"

namespace skidway::config {
namespace {

constexpr std::string_view introduction = R"(# Settings

`skidway serve [server.properties] [--override key=value]...` takes Kafka's keys, in a file that is read as Java
reads properties. Spaces around values and the letter case of booleans and choices do not matter. A bad value stops
the start; an unknown key gets a warning with the nearest known one.

A node with neither `controller.quorum.voters` nor `controller.quorum.bootstrap.servers` is a cluster by itself, and
needs no setting at all. Unless it is given one, its controller listener takes a free loopback port.

A topic's value comes from the first of these that has one: the topic, the broker's dynamic settings, the cluster's
dynamic defaults, the file, the default. So the `min.insync.replicas` that a new cluster records outranks later
changes to the file.

## Changing settings while nodes run

```sh
kafka-configs.sh --bootstrap-server localhost:9092 --alter --topic orders --add-config retention.ms=86400000
kafka-configs.sh --bootstrap-server localhost:9092 --alter --broker-defaults --add-config log.cleaner.backoff.ms=5000
kafka-configs.sh --bootstrap-server localhost:9092 --alter --broker-logger 1 --add-config replication=DEBUG
```

| resource | what can change | lasts |
|---|---|---|
| a topic | every topic key | in the cluster's metadata |
| a group | the keys in [groups.md](groups.md) | in the cluster's metadata |
| a broker, or the cluster's defaults | the keys marked live below | in the cluster's metadata |
| a node's loggers | the level of `root`, and of each component that its log names: `TRACE`, `DEBUG`, `INFO`, `WARN`, `ERROR` or `FATAL`. A component without one has the root's | until the node stops |

- The broker that answers shows the change at once, and the controller's log names it.
- Letter case matters in these values, since Kafka's nodes may read them too.
- A request may make 10,000 changes, and a value may have 32,767 bytes.
- A broker's key that skidway does not know is recorded, as in Kafka. Its value is hidden, like a password.
- While the cluster tracks eligible leader replicas, `min.insync.replicas` cannot be set for one node, and the
  cluster's default cannot be removed. A new minimum empties the eligible replicas of each partition that has an ISR.
- Turning on `unclean.leader.election.enable` at once elects for the partitions that have no leader.

This page is generated from `src/config/table.cc`: `SKIDWAY_UPDATE_DOCS=1 unit_config` rewrites it.
)";

std::string code(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", text); }

std::string applied_settings() {
  std::string page = "| key | live | topic key | default | values | meaning |\n|---|---|---|---|---|---|\n";
  for (const Setting& setting : table()) {
    if (setting.effect != Effect::applied) continue;
    page += fmt::format("| {} | {} | {} | {} | {} | {} |\n", code(setting.key), setting.dynamic ? "yes" : "",
                        code(setting.topic_key), code(setting.default_value.value_or("")),
                        setting.expectation(), setting.sentence);
  }
  return page;
}

std::string families(Effect effect, std::string_view heading) {
  std::string page = fmt::format("| {} | keys |\n| --- | ---", heading);
  std::string_view family;
  for (const Setting& setting : table()) {
    if (setting.effect != effect) continue;
    const bool first = std::exchange(family, setting.sentence) != setting.sentence;
    page += first ? fmt::format(" |\n| {} | ", family) : ", ";
    page += code(setting.key);
    if (find_topic_setting(setting.topic_key) == &setting && setting.topic_key != setting.key) {
      page += fmt::format("{}(topic: {})", setting.key.empty() ? "" : " ", code(setting.topic_key));
    }
  }
  return page + " |\n";
}

std::string settings_page() {
  return fmt::format(
      "{}\n## Settings that have an effect\n\n{}"
      "\n## Accepted, with no effect yet\n\nThey are checked and described, and a warning names them at the "
      "start.\n\n{}"
      "\n## Accepted, with no meaning here\n\nThe log names them once.\n\n{}"
      "\n## Refused\n\nAnything but the default stops the start. None can be set on a running node.\n\n{}",
      introduction, applied_settings(), families(Effect::pending, "why"),
      families(Effect::meaningless, "why"), families(Effect::refused, "skidway lacks"));
}

TEST(SettingsPage, IsCurrent) {
  const std::string path = SKIDWAY_SOURCE_DIR "/docs/settings.md";
  if (std::getenv("SKIDWAY_UPDATE_DOCS") != nullptr) std::ofstream(path) << settings_page();
  std::ifstream file(path);
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}), settings_page());
}

}  // namespace
}  // namespace skidway::config
