#include "raft/records.h"

#include "protocol/messages/kraft_version_record.h"
#include "protocol/messages/leader_change_message.h"
#include "protocol/messages/snapshot_footer_record.h"
#include "protocol/messages/snapshot_header_record.h"
#include "protocol/messages/voters_record.h"
#include "protocol/record_batch.h"

namespace skidway::raft {
namespace {

using protocol::BatchBuilder;
using protocol::ControlType;

template <class Record>
void add_control(BatchBuilder& batch, ControlType type, const Record& record, int64_t timestamp_ms) {
  batch.add_control(timestamp_ms, type, protocol::encode_bytes(record, 0).span());
}

void add_voters(BatchBuilder& batch, const VoterSet& voters, int64_t timestamp_ms) {
  protocol::VotersRecord record;
  for (const Voter& voter : voters.voters) {
    record.voters.push_back(
        {voter.key.id, voter.key.directory, {}, {voter.min_kraft_version, voter.max_kraft_version}});
    for (const auto& [listener, endpoint] : voter.endpoints) {
      record.voters.back().endpoints.push_back({listener, endpoint.host, endpoint.port});
    }
  }
  add_control(batch, ControlType::kraft_voters, record, timestamp_ms);
}

void add_membership(BatchBuilder& batch, const Membership& membership, int64_t timestamp_ms) {
  add_control(batch, ControlType::kraft_version, protocol::KRaftVersionRecord{0, membership.kraft_version},
              timestamp_ms);
  add_voters(batch, membership.voters, timestamp_ms);
}

Result<VoterSet> decode_voters(const Bytes& value) {
  const auto record = SKIDWAY_TRY(protocol::decode<protocol::VotersRecord>(value, 0));
  VoterSet set;
  for (const protocol::VotersRecord::Voter& voter : record.voters) {
    const auto [lowest, highest] = voter.kraft_version_feature;
    set.voters.push_back({{voter.voter_id, voter.voter_directory_id}, {}, lowest, highest});
    for (const auto& [listener, host, port] : voter.endpoints)
      set.voters.back().endpoints.push_back({listener, {host, port}});
  }
  if (set.size() == 0) return fail(Failure::corrupt, "a VotersRecord has no voters");
  return set;
}

Result<> decode_control(DecodedBatch& batch, std::optional<ControlType> type, const Bytes& value) {
  if (type == ControlType::kraft_voters) batch.voters = SKIDWAY_TRY(decode_voters(value));
  if (type == ControlType::snapshot_footer) batch.ends_snapshot = true;
  if (type != ControlType::kraft_version) return {};
  batch.kraft_version = SKIDWAY_TRY(protocol::decode<protocol::KRaftVersionRecord>(value, 0)).kraft_version;
  if (batch.kraft_version < 0 || batch.kraft_version > newest_kraft_version) {
    return fail(Failure::unsupported, "it has kraft.version {}, which needs a newer skidway",
                *batch.kraft_version);
  }
  return {};
}

}  // namespace

Bytes data_batch(std::span<const Bytes> values, int64_t timestamp_ms) {
  BatchBuilder batch;
  for (const Bytes& value : values) batch.add(timestamp_ms, std::nullopt, value.span());
  return batch.finish();
}

Bytes leader_change_batch(NodeId leader, const VoterSet& voters, const std::set<NodeId>& granted,
                          bool record_voters, int64_t timestamp_ms) {
  protocol::LeaderChangeMessage message;
  message.leader_id = leader;
  for (const Voter& voter : voters.voters) message.voters.push_back({voter.key.id});
  for (const NodeId id : granted) message.granting_voters.push_back({id});
  BatchBuilder batch;
  add_control(batch, ControlType::leader_change, message, timestamp_ms);
  if (record_voters) add_membership(batch, {1, voters}, timestamp_ms);
  return batch.finish();
}

Bytes voters_batch(const VoterSet& voters, int64_t timestamp_ms) {
  BatchBuilder batch;
  add_voters(batch, voters, timestamp_ms);
  return batch.finish();
}

Bytes membership_batch(const Membership& membership, int64_t timestamp_ms) {
  BatchBuilder batch;
  add_membership(batch, membership, timestamp_ms);
  return batch.finish();
}

Result<std::vector<DecodedBatch>> decode_batches(const Bytes& batches, Decode what) {
  std::vector<DecodedBatch> decoded;
  protocol::Decompressor decompressor;
  protocol::BatchSplitter splitter(batches.span());
  while (const std::optional<protocol::BatchView> view = splitter.next()) {
    if (!view->crc_matches())
      return fail(Failure::corrupt, "the batch at offset {} fails its checksum", view->base_offset());
    DecodedBatch& batch = decoded.emplace_back();
    batch.contents = {view->base_offset(), view->end_offset(), view->leader_epoch(),
                      view->max_timestamp_ms()};
    if (what == Decode::control_records && !view->is_control()) continue;
    for (const protocol::Record& record : SKIDWAY_TRY(protocol::read_records(*view, decompressor))) {
      Bytes value = Bytes::copy_of(record.value.value_or(ByteSpan()));
      if (view->is_control()) {
        SKIDWAY_TRY(decode_control(batch, protocol::control_type(record), value));
      } else {
        batch.contents.records.push_back(std::move(value));
      }
    }
  }
  return decoded;
}

Bytes encode_snapshot(const SnapshotContents& contents, int64_t timestamp_ms, LeaderEpoch epoch) {
  constexpr size_t batch_bytes = size_t{1024} * 1024;
  ByteBuffer file;
  Offset offset(0);
  const auto write = [&](const Bytes& batch) {
    protocol::set_base_offset(batch.mutable_data(), offset);
    protocol::set_leader_epoch(batch.mutable_data(), epoch);
    offset = protocol::BatchView(batch.span()).end_offset();
    file.append(batch.span());
  };
  BatchBuilder header;
  add_control(header, ControlType::snapshot_header, protocol::SnapshotHeaderRecord{0, timestamp_ms},
              timestamp_ms);
  if (contents.membership) add_membership(header, *contents.membership, timestamp_ms);
  write(header.finish());
  for (std::span<const Bytes> rest = contents.records; !rest.empty();) {
    size_t count = 0;
    for (size_t bytes = 0; count < rest.size() && bytes < batch_bytes; ++count) bytes += rest[count].size();
    write(data_batch(rest.first(count), timestamp_ms));
    rest = rest.subspan(count);
  }
  BatchBuilder footer;
  add_control(footer, ControlType::snapshot_footer, protocol::SnapshotFooterRecord(), timestamp_ms);
  write(footer.finish());
  return file.take();
}

Result<SnapshotContents> decode_snapshot(const Bytes& file) {
  const std::vector<DecodedBatch> batches = SKIDWAY_TRY(decode_batches(file, Decode::everything));
  if (batches.empty() || !batches.back().ends_snapshot)
    return fail(Failure::corrupt, "it ends before its footer");
  SnapshotContents contents;
  Membership membership;
  for (const DecodedBatch& batch : batches) {
    batch.apply_to(membership);
    contents.records.insert(contents.records.end(), batch.contents.records.begin(),
                            batch.contents.records.end());
  }
  if (membership.voters.size() > 0) contents.membership = std::move(membership);
  return contents;
}

}  // namespace skidway::raft
