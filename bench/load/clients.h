// librdkafka's producer and consumer, each for one thread, treating every error as the end of the run.
#pragma once

#include <fmt/core.h>
#include <librdkafka/rdkafka.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>

#include "workloads.h"

namespace skidway::bench {

template <class... Args>
[[noreturn]] void give_up(fmt::format_string<Args...> message, Args&&... args) {
  fmt::print(stderr, "bench_load: {}\n", fmt::format(message, std::forward<Args>(args)...));
  std::_Exit(1);
}

inline void require(rd_kafka_resp_err_t error, std::string_view action) {
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR) give_up("cannot {}: {}", action, rd_kafka_err2str(error));
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline Owned<rd_kafka_t> make_client(rd_kafka_type_t type, const Workload& workload,
                                     ClientSettings settings) {
  settings.insert(
      {{"bootstrap.servers", workload.bootstrap}, {"log_level", "3"}, {"socket.nagle.disable", "true"}});
  settings.insert(workload.client_settings.begin(), workload.client_settings.end());
  std::array<char, 512> error{};
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  for (const auto& [key, value] : settings) {
    if (rd_kafka_conf_set(conf, key.c_str(), value.c_str(), error.data(), error.size()) != RD_KAFKA_CONF_OK) {
      give_up("{}", error.data());
    }
  }
  if (type == RD_KAFKA_PRODUCER) {
    rd_kafka_conf_set_dr_msg_cb(conf, [](rd_kafka_t*, const rd_kafka_message_t* message, void*) {
      require(message->err, "deliver a record");
      --*static_cast<int64_t*>(message->_private);
    });
  }
  rd_kafka_t* client = rd_kafka_new(type, conf, error.data(), error.size());
  if (client == nullptr) give_up("{}", error.data());
  return {client, rd_kafka_destroy};
}

class Producer {
 public:
  explicit Producer(const Workload& workload)
      : client_(make_client(RD_KAFKA_PRODUCER, workload, workload.producer_settings)),
        topic_(rd_kafka_topic_new(client_.get(), workload.topic.c_str(), nullptr), rd_kafka_topic_destroy) {}

  // With RD_KAFKA_PARTITION_UA, the key chooses the partition.
  void send(int32_t partition, std::string_view key, std::string& value) {
    ++unacknowledged_;
    if (rd_kafka_produce(topic_.get(), partition, RD_KAFKA_MSG_F_COPY, value.data(), value.size(), key.data(),
                         key.size(), &unacknowledged_) != 0) {
      require(rd_kafka_last_error(), "queue a record");
    }
  }
  void take_acknowledgements() { rd_kafka_poll(client_.get(), 0); }
  void wait_for_room(int64_t window) {
    while (unacknowledged_ >= window) rd_kafka_poll(client_.get(), 1000);
  }
  void flush() { require(rd_kafka_flush(client_.get(), 120'000), "get the last acknowledgements"); }

 private:
  Owned<rd_kafka_t> client_;
  Owned<rd_kafka_topic_t> topic_;
  int64_t unacknowledged_ = 0;
};

class Consumer {
 public:
  using Message = Owned<rd_kafka_message_t>;

  // Joins the group, or, if partitions are given, reads those and leaves the group alone.
  Consumer(const Workload& workload, const std::string& group, std::span<const int32_t> partitions,
           ClientSettings settings)
      : client_(make_client(RD_KAFKA_CONSUMER, workload, in_group(group, partitions.empty(), settings))) {
    rd_kafka_poll_set_consumer(client_.get());
    const List list(rd_kafka_topic_partition_list_new(1), rd_kafka_topic_partition_list_destroy);
    const char* topic = workload.topic.c_str();
    if (partitions.empty()) {
      rd_kafka_topic_partition_list_add(list.get(), topic, RD_KAFKA_PARTITION_UA);
      require(rd_kafka_subscribe(client_.get(), list.get()), "subscribe");
      return;
    }
    for (const int32_t partition : partitions) {
      rd_kafka_topic_partition_list_add(list.get(), topic, partition)->offset = 0;
    }
    require(rd_kafka_assign(client_.get(), list.get()), "assign partitions");
  }

  // Null if nothing came in time.
  Message poll(int timeout_ms) {
    Message message(rd_kafka_consumer_poll(client_.get(), timeout_ms), rd_kafka_message_destroy);
    if (message) require(message->err, "consume");
    return message;
  }
  int owned_partitions() const {
    rd_kafka_topic_partition_list_t* assignment = nullptr;
    require(rd_kafka_assignment(client_.get(), &assignment), "read the assignment");
    return List(assignment, rd_kafka_topic_partition_list_destroy)->cnt;
  }
  static std::string_view value_of(const Message& message) {
    return {static_cast<const char*>(message->payload), message->len};
  }

 private:
  using List = Owned<rd_kafka_topic_partition_list_t>;

  static ClientSettings in_group(const std::string& group, bool commits, ClientSettings settings) {
    settings.insert({{"group.id", group},
                     {"auto.offset.reset", "earliest"},
                     {"enable.auto.commit", commits ? "true" : "false"}});
    return settings;
  }

  Owned<rd_kafka_t> client_;
};

}  // namespace skidway::bench
