#include <gtest/gtest.h>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/describe_groups_request.h"
#include "protocol/messages/describe_topic_partitions_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/messages/request_header.h"
#include "runtime/random.h"

namespace skidway::protocol {
namespace {

using namespace std::string_view_literals;

FetchRequest follower_fetch() {
  FetchRequest fetch{.cluster_id = "c", .replica_state = {NodeId(2), BrokerEpoch(9)}, .rack_id = "r"};
  fetch.topics = {{.topic_id = {1, 2},
                   .partitions = {{.partition = 3,
                                   .fetch_offset = Offset(4),
                                   .replica_directory_id = {5, 6},
                                   .high_watermark = Offset(7)}}}};
  return fetch;
}

ProduceRequest produce(const Bytes& records) {
  return {.acks = -1, .topic_data = {{.name = "t", .partition_data = {{.index = 1, .records = records}}}}};
}

TEST(Codec, WritesOldAndFlexibleVersionsAsKafkaDoes) {
  const HeartbeatRequest heartbeat{.group_id = "g", .generation_id = 258, .member_id = "m"};
  EXPECT_EQ(encode_bytes(heartbeat, 0).text(), "\0\1g\0\0\1\2\0\1m"sv);
  EXPECT_EQ(encode_bytes(heartbeat, 3).text(), "\0\1g\0\0\1\2\0\1m\xff\xff"sv);
  EXPECT_EQ(encode_bytes(heartbeat, 4).text(), "\2g\0\0\1\2\2m\0\0"sv);
  EXPECT_EQ(encode_bytes(RequestHeader{18, 3, 7, "c"}, 2).text(), "\0\x12\0\3\0\0\0\7\0\1c\0"sv);
}

TEST(Codec, TaggedFieldsAndNullsSurvive) {
  EXPECT_EQ(decode<FetchRequest>(encode_bytes(follower_fetch(), 18), 18).value(), follower_fetch());
  for (const DescribeTopicPartitionsRequest& request :
       {DescribeTopicPartitionsRequest{}, DescribeTopicPartitionsRequest{.cursor = {{"t", 4}}}}) {
    EXPECT_EQ(decode<DescribeTopicPartitionsRequest>(encode_bytes(request, 0), 0).value(), request);
  }
  const MetadataRequest all{.topics = std::nullopt};
  EXPECT_FALSE(decode<MetadataRequest>(encode_bytes(all, 1), 1)->topics.has_value());
  EXPECT_EQ(encode_bytes(all, 0).text(), "\0\0\0\0"sv);
}

TEST(Codec, AFieldThatAVersionLacksKeepsItsDefault) {
  const FetchRequest old = decode<FetchRequest>(encode_bytes(follower_fetch(), 11), 11).value();
  EXPECT_EQ(old.replica_state.replica_id, NodeId(-1));
  EXPECT_EQ(old.topics.at(0).partitions.at(0).high_watermark, Offset(INT64_MAX));
  EXPECT_EQ(old.topics.at(0).partitions.at(0).fetch_offset, Offset(4));
}

TEST(Codec, SkipsUnknownTagsAndRefusesBrokenOnes) {
  const auto with_tags = [](std::string_view tags) {
    return decode<HeartbeatRequest>(Bytes::copy_of(std::string("\2g\0\0\1\2\2m\0"sv).append(tags)), 4);
  };
  EXPECT_EQ(with_tags("\2\5\2xy\x90\x4e\0"sv).value().member_id, "m");
  EXPECT_FALSE(with_tags("\1\5\3xy"sv));
  EXPECT_FALSE(with_tags("\xff\xff\xff\xff\x0f"sv));
  EXPECT_FALSE(with_tags("\xff\xff\xff\xff\x7f"sv));
}

TEST(Codec, LargeRecordsAreNeverCopiedAndSmallOnesAreInlined) {
  const Bytes large = Bytes::copy_of(std::string(20000, 'x'));
  const runtime::Payload payload = encode(produce(large), 9);
  ASSERT_EQ(payload.parts().size(), 3U);
  EXPECT_EQ(payload.parts()[1].memory.data(), large.data());
  EXPECT_EQ(encode(produce(Bytes::copy_of("small")), 9).parts().size(), 1U);

  const Bytes frame = payload.gather().value();
  const ProduceRequest decoded = decode<ProduceRequest>(frame, 9).value();
  EXPECT_EQ(decoded, produce(large));
  EXPECT_EQ(decoded.topic_data[0].partition_data[0].records.gather()->data(),
            frame.data() + payload.parts()[0].size());
}

TEST(Codec, AStringThatIsTooLongIsCutBetweenCharacters) {
  HeartbeatRequest request{.generation_id = 5};
  for (int i = 0; i < 40000; ++i) request.group_id += "é";
  for (const int16_t version : {0, 4}) {
    const HeartbeatRequest decoded =
        decode<HeartbeatRequest>(encode_bytes(request, version), version).value();
    EXPECT_EQ(decoded.group_id, request.group_id.substr(0, 32766));
    EXPECT_EQ(decoded.generation_id, 5);
  }
}

TEST(Codec, RefusesAnnouncedLengthsAndRunawayExpansion) {
  const auto announced = decode<DescribeGroupsRequest>(Bytes::copy_of("\x7f\xff\xff\xff"sv), 0);
  EXPECT_NE(announced.error().message.find("announces more elements"), std::string::npos);

  constexpr uint32_t count = 1'000'000;
  Writer out;
  out.unsigned_varint(count + 1);
  out.raw(as_bytes(std::string(count, '\1') + std::string(2, '\0')));
  const auto expanding = decode<DescribeGroupsRequest>(out.take_bytes(), 5);
  EXPECT_NE(expanding.error().message.find("too many elements"), std::string::npos);
  EXPECT_EQ(decode<DescribeGroupsRequest>(Bytes(), 99).error().kind, Failure::unsupported);
}

// Whatever still decodes after damage must also survive a round trip.
template <class Message>
void damage_every_version(const Message& message) {
  runtime::Random random(1);
  for (int16_t version = Message::min_version; version <= Message::max_version; ++version) {
    const Bytes whole = encode_bytes(message, version);
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_FALSE(decode<Message>(whole.slice(0, size), version));
    for (int round = 0; round < 300; ++round) {
      const Bytes damaged = Bytes::copy_of(whole.span());
      for (int i = 0; i < 2; ++i)
        damaged.mutable_data()[random.below(damaged.size())] = static_cast<uint8_t>(random.next());
      if (const Result<Message> decoded = decode<Message>(damaged, version)) {
        EXPECT_EQ(decode<Message>(encode_bytes(*decoded, version), version).value(), *decoded);
      }
    }
  }
}

TEST(Codec, DamagedInputFailsCleanlyOrRoundTrips) {
  damage_every_version(follower_fetch());
  damage_every_version(produce(Bytes::copy_of("records")));
  damage_every_version(CreateTopicsRequest{
      .topics = {{.name = "t", .assignments = {{0, {NodeId(1)}}}, .configs = {{"k", "v"}}}}});
}

TEST(ApiKey, HeaderVersionsAndNamesFollowTheSchemas) {
  EXPECT_EQ(request_header_version(ApiKey::fetch, 11), 1);
  EXPECT_EQ(request_header_version(ApiKey::fetch, 12), 2);
  EXPECT_EQ(response_header_version(ApiKey::fetch, 12), 1);
  EXPECT_EQ(response_header_version(ApiKey::api_versions, 4), 0);
  EXPECT_EQ(api_name(ApiKey::list_offsets), "ListOffsets");
  EXPECT_FALSE(has_schema(ApiKey{9999}));
  EXPECT_EQ(error_name(ErrorCode{6}), "NOT_LEADER_OR_FOLLOWER");
}

}  // namespace
}  // namespace skidway::protocol
