// The records of the metadata log, and their framing: a frame version, a type and a version, then the record.
#pragma once

#include <variant>
#include <vector>

#include "config/settings.h"
#include "metadata/acls.h"
#include "metadata/users.h"
#include "protocol/messages/abort_transaction_record.h"
#include "protocol/messages/access_control_entry_record.h"
#include "protocol/messages/begin_transaction_record.h"
#include "protocol/messages/broker_registration_change_record.h"
#include "protocol/messages/clear_elr_record.h"
#include "protocol/messages/config_record.h"
#include "protocol/messages/end_transaction_record.h"
#include "protocol/messages/feature_level_record.h"
#include "protocol/messages/fence_broker_record.h"
#include "protocol/messages/no_op_record.h"
#include "protocol/messages/partition_change_record.h"
#include "protocol/messages/partition_record.h"
#include "protocol/messages/producer_ids_record.h"
#include "protocol/messages/register_broker_record.h"
#include "protocol/messages/register_controller_record.h"
#include "protocol/messages/remove_access_control_entry_record.h"
#include "protocol/messages/remove_topic_record.h"
#include "protocol/messages/remove_user_scram_credential_record.h"
#include "protocol/messages/topic_record.h"
#include "protocol/messages/unfence_broker_record.h"
#include "protocol/messages/unregister_broker_record.h"
#include "protocol/messages/unregister_controller_record.h"
#include "protocol/messages/user_scram_credential_record.h"

namespace skidway::metadata {

using Record =
    std::variant<protocol::NoOpRecord, protocol::BeginTransactionRecord, protocol::EndTransactionRecord,
                 protocol::AbortTransactionRecord, protocol::FeatureLevelRecord, protocol::ConfigRecord,
                 protocol::RegisterBrokerRecord, protocol::UnregisterBrokerRecord,
                 protocol::BrokerRegistrationChangeRecord, protocol::FenceBrokerRecord,
                 protocol::UnfenceBrokerRecord, protocol::RegisterControllerRecord,
                 protocol::UnregisterControllerRecord, protocol::TopicRecord, protocol::RemoveTopicRecord,
                 protocol::PartitionRecord, protocol::PartitionChangeRecord, protocol::ClearElrRecord,
                 protocol::ProducerIdsRecord, protocol::AccessControlEntryRecord,
                 protocol::RemoveAccessControlEntryRecord, protocol::UserScramCredentialRecord,
                 protocol::RemoveUserScramCredentialRecord>;
using Records = std::vector<Record>;

// Values of BrokerRegistrationChangeRecord's `fenced` and `in_controlled_shutdown`; 0 changes nothing.
constexpr int8_t switch_on = 1;
constexpr int8_t switch_off = -1;
// Values of `leader_recovery_state`.
constexpr int8_t leader_recovered = 0;
constexpr int8_t leader_recovering = 1;

// What a new cluster records cluster-wide.
protocol::ConfigRecord founding_min_insync_replicas(const config::Settings& settings);

protocol::UserScramCredentialRecord record_of(const std::string& user, ScramMechanism mechanism,
                                              const ScramCredential& credential);

protocol::AccessControlEntryRecord record_of(Uuid id, const Acl& acl);

// In the version that every node of a cluster at `metadata_version` can read.
Bytes encode_record(const Record& record, int16_t metadata_version);

// A type that is not in `Record`, such as a quota, reads as a NoOpRecord.
Result<Record> decode_record(Bytes value);
// Whether that is what has become of `value`.
bool is_foreign(const Bytes& value, const Record& decoded);

}  // namespace skidway::metadata
