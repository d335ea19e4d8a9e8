#include "cli/record_json.h"

#include <absl/strings/escaping.h>

#include "cli/message_fields.h"
#include "coordinator/group/records.h"
#include "metadata/records.h"
#include "protocol/messages/consumer_group_current_member_assignment_key.h"
#include "protocol/messages/consumer_group_current_member_assignment_value.h"
#include "protocol/messages/consumer_group_member_metadata_key.h"
#include "protocol/messages/consumer_group_member_metadata_value.h"
#include "protocol/messages/consumer_group_metadata_key.h"
#include "protocol/messages/consumer_group_metadata_value.h"
#include "protocol/messages/consumer_group_regular_expression_key.h"
#include "protocol/messages/consumer_group_regular_expression_value.h"
#include "protocol/messages/consumer_group_target_assignment_member_key.h"
#include "protocol/messages/consumer_group_target_assignment_member_value.h"
#include "protocol/messages/consumer_group_target_assignment_metadata_key.h"
#include "protocol/messages/consumer_group_target_assignment_metadata_value.h"
#include "protocol/messages/end_txn_marker.h"
#include "protocol/messages/group_metadata_key.h"
#include "protocol/messages/group_metadata_value.h"
#include "protocol/messages/kraft_version_record.h"
#include "protocol/messages/leader_change_message.h"
#include "protocol/messages/legacy_offset_commit_key.h"
#include "protocol/messages/legacy_offset_commit_value.h"
#include "protocol/messages/offset_commit_key.h"
#include "protocol/messages/offset_commit_value.h"
#include "protocol/messages/snapshot_footer_record.h"
#include "protocol/messages/snapshot_header_record.h"
#include "protocol/messages/transaction_log_key.h"
#include "protocol/messages/transaction_log_value.h"
#include "protocol/messages/voters_record.h"

namespace skidway::cli {
namespace {

using Decoder = Result<Json> (*)(const Bytes&);
// Without a decoder, the bytes are text.
struct Decoders {
  Decoder key = nullptr;
  Decoder value = nullptr;
};

template <class Message>
Json with_fields(Json object, const Message& message);

template <class T>
Json field_json(const T& field) {
  if constexpr (std::is_same_v<T, std::string> || std::is_integral_v<T>) {
    return field;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return absl::BytesToHexString({field.text().data(), field.size()});
  } else if constexpr (std::is_same_v<T, Uuid>) {
    return field.to_string();
  } else if constexpr (requires { field.known(); }) {
    return field.value;
  } else if constexpr (requires { field.has_value(); }) {
    return field ? field_json(*field) : Json();
  } else if constexpr (requires { field.begin(); }) {
    Json array = Json::array();
    for (const auto& element : field) array.push_back(field_json(element));
    return array;
  } else {
    return with_fields(Json::object(), field);
  }
}

template <class Message>
Json with_fields(Json object, const Message& message) {
  for_each_field(message,
                 [&](std::string_view name, const auto& field) { object.set(name, field_json(field)); });
  return object;
}

template <class Message>
Json message_json(const Message& message) {
  return with_fields(Json::object({{"type", Message::message_name}}), message);
}

Result<Json> unknown_type(const Bytes& /*bytes*/) {
  return fail(Failure::unsupported, "skidway does not know this type of record");
}

Result<Json> metadata_value(const Bytes& bytes) {
  const metadata::Record record = SKIDWAY_TRY(metadata::decode_record(bytes));
  if (metadata::is_foreign(bytes, record)) return unknown_type(bytes);
  return std::visit([](const auto& message) { return message_json(message); }, record);
}

template <class Key>
Result<Json> after_kind(const Bytes& bytes) {
  return message_json(SKIDWAY_TRY(protocol::decode<Key>(bytes.slice(sizeof(int16_t)), 0)));
}

template <class Value>
Result<Json> after_version(const Bytes& bytes) {
  return message_json(SKIDWAY_TRY(coordinator::decode_value<Value>(bytes)));
}

// The quorum's control records have their version as their first field.
template <class Value>
Result<Json> with_own_version(const Bytes& bytes) {
  return message_json(SKIDWAY_TRY(protocol::decode<Value>(bytes, protocol::Reader(bytes).int16())));
}

template <protocol::ControlType type>
Result<Json> control_key(const Bytes& /*bytes*/) {
  constexpr std::string_view names[] = {"abort",           "commit",          "leader_change",
                                        "snapshot_header", "snapshot_footer", "kraft_version",
                                        "kraft_voters"};
  return Json::object({{"type", names[static_cast<size_t>(type)]}});
}

Decoders control_decoders(const protocol::Record& record) {
  using namespace protocol;
  using enum ControlType;
  switch (control_type(record).value_or(ControlType{-1})) {
    case abort:
      return {control_key<abort>, after_version<EndTxnMarker>};
    case commit:
      return {control_key<commit>, after_version<EndTxnMarker>};
    case leader_change:
      return {control_key<leader_change>, with_own_version<LeaderChangeMessage>};
    case snapshot_header:
      return {control_key<snapshot_header>, with_own_version<SnapshotHeaderRecord>};
    case snapshot_footer:
      return {control_key<snapshot_footer>, with_own_version<SnapshotFooterRecord>};
    case kraft_version:
      return {control_key<kraft_version>, with_own_version<KRaftVersionRecord>};
    case kraft_voters:
      return {control_key<kraft_voters>, with_own_version<VotersRecord>};
  }
  return {unknown_type, unknown_type};
}

Decoders group_decoders(const protocol::Record& record) {
  using namespace protocol;
  using coordinator::RecordKind;
  if (!record.key || record.key->size() < sizeof(int16_t)) return {unknown_type, unknown_type};
  switch (static_cast<RecordKind>(load_big_endian<int16_t>(record.key->data()))) {
    case RecordKind::legacy_offset:
      return {after_kind<LegacyOffsetCommitKey>, after_version<LegacyOffsetCommitValue>};
    case RecordKind::offset:
      return {after_kind<OffsetCommitKey>, after_version<OffsetCommitValue>};
    case RecordKind::group:
      return {after_kind<GroupMetadataKey>, after_version<GroupMetadataValue>};
    case RecordKind::consumer_group:
      return {after_kind<ConsumerGroupMetadataKey>, after_version<ConsumerGroupMetadataValue>};
    case RecordKind::member:
      return {after_kind<ConsumerGroupMemberMetadataKey>, after_version<ConsumerGroupMemberMetadataValue>};
    case RecordKind::target_epoch:
      return {after_kind<ConsumerGroupTargetAssignmentMetadataKey>,
              after_version<ConsumerGroupTargetAssignmentMetadataValue>};
    case RecordKind::member_target:
      return {after_kind<ConsumerGroupTargetAssignmentMemberKey>,
              after_version<ConsumerGroupTargetAssignmentMemberValue>};
    case RecordKind::member_assignment:
      return {after_kind<ConsumerGroupCurrentMemberAssignmentKey>,
              after_version<ConsumerGroupCurrentMemberAssignmentValue>};
    case RecordKind::regular_expression:
      return {after_kind<ConsumerGroupRegularExpressionKey>,
              after_version<ConsumerGroupRegularExpressionValue>};
    case RecordKind::partition_metadata:
      break;
  }
  return {unknown_type, unknown_type};
}

Decoders transaction_decoders(const protocol::Record& record) {
  if (!record.key || record.key->size() < sizeof(int16_t) ||
      load_big_endian<int16_t>(record.key->data()) != 0)
    return {unknown_type, unknown_type};
  return {after_kind<protocol::TransactionLogKey>, after_version<protocol::TransactionLogValue>};
}

Json contents_json(std::optional<ByteSpan> contents, Decoder decode = nullptr) {
  if (!contents) return {};
  if (decode == nullptr) return as_text(*contents);
  const Bytes bytes = Bytes::copy_of(*contents);
  const Result<Json> decoded = decode(bytes);
  return decoded ? *decoded : Json::object({{"error", decoded.error().message}, {"hex", field_json(bytes)}});
}

}  // namespace

void add_record(Json& object, const protocol::Record& record, RecordFormat format) {
  Decoders decoders;
  if (format == RecordFormat::control) decoders = control_decoders(record);
  if (format == RecordFormat::group) decoders = group_decoders(record);
  if (format == RecordFormat::transaction) decoders = transaction_decoders(record);
  if (format == RecordFormat::metadata) decoders.value = metadata_value;
  Json headers = Json::array();
  for (const protocol::RecordHeader& header : record.headers()) {
    headers.push_back(Json::object({{"key", header.key}, {"value", contents_json(header.value)}}));
  }
  object.set("offset", record.offset.value);
  object.set("timestamp", record.timestamp_ms);
  object.set("key", contents_json(record.key, decoders.key));
  object.set("value", contents_json(record.value, decoders.value));
  object.set("headers", headers);
}

}  // namespace skidway::cli
