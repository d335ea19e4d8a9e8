#include "metadata/records.h"

#include "metadata/features.h"

namespace skidway::metadata {
namespace {

constexpr uint32_t frame_version = 1;

template <class T>
int16_t version_of([[maybe_unused]] const T& record, [[maybe_unused]] int16_t metadata_version) {
  if constexpr (std::is_same_v<T, protocol::RegisterBrokerRecord>) {
    return metadata_version >= cordoned_directories_version ? 4 : 3;
  } else if constexpr (std::is_same_v<T, protocol::PartitionRecord> ||
                       std::is_same_v<T, protocol::PartitionChangeRecord>) {
    return metadata_version >= eligible_replicas_version ? 2 : 1;
  } else if constexpr (std::is_same_v<T, protocol::BrokerRegistrationChangeRecord>) {
    return metadata_version >= cordoned_directories_version ? 3 : 2;
  } else {
    static_assert(T::max_version == 0, "a record with several versions has a rule for choosing one");
    return 0;
  }
}

template <size_t index = 0>
Result<Record> decode_body(protocol::Reader& in, uint32_t type, int16_t version) {
  if constexpr (index == std::variant_size_v<Record>) {
    return Record();
  } else {
    using T = std::variant_alternative_t<index, Record>;
    if (type != T::record_type) return decode_body<index + 1>(in, type, version);
    if (version > T::max_version) return std::unexpected(protocol::unknown_version(T::message_name, version));
    Record record(std::in_place_index<index>);
    std::get<index>(record).decode(in, version);
    if (in.failed()) return std::unexpected(in.error(T::message_name));
    return record;
  }
}

}  // namespace

protocol::ConfigRecord founding_min_insync_replicas(const config::Settings& settings) {
  return {ConfigResource::broker, "", "min.insync.replicas",
          std::to_string(settings.founding_min_insync_replicas)};
}

protocol::UserScramCredentialRecord record_of(const std::string& user, ScramMechanism mechanism,
                                              const ScramCredential& credential) {
  return {user,
          std::to_underlying(mechanism),
          Bytes::copy_of(credential.salt),
          Bytes::copy_of(credential.stored_key),
          Bytes::copy_of(credential.server_key),
          credential.iterations};
}

protocol::AccessControlEntryRecord record_of(Uuid id, const Acl& acl) {
  return {id,
          std::to_underlying(acl.resource),
          acl.name,
          std::to_underlying(acl.pattern),
          acl.principal,
          acl.host,
          std::to_underlying(acl.operation),
          std::to_underlying(acl.permission)};
}

Bytes encode_record(const Record& record, int16_t metadata_version) {
  protocol::Writer out;
  out.unsigned_varint(frame_version);
  std::visit(
      [&](const auto& body) {
        const int16_t version = version_of(body, metadata_version);
        out.unsigned_varint(body.record_type);
        out.unsigned_varint(version);
        body.encode(out, version);
      },
      record);
  return out.take_bytes();
}

bool is_foreign(const Bytes& value, const Record& decoded) {
  protocol::Reader in(value);
  in.unsigned_varint();
  return std::holds_alternative<protocol::NoOpRecord>(decoded) &&
         in.unsigned_varint() != protocol::NoOpRecord::record_type;
}

Result<Record> decode_record(Bytes value) {
  protocol::Reader in(std::move(value));
  const uint32_t frame = in.unsigned_varint();
  const uint32_t type = in.unsigned_varint();
  const uint32_t version = in.unsigned_varint();
  if (frame != frame_version || version > INT16_MAX) in.fail("its frame is not that of a metadata record");
  if (in.failed()) return std::unexpected(in.error("metadata record"));
  return decode_body(in, type, static_cast<int16_t>(version));
}

}  // namespace skidway::metadata
