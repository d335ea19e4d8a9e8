// The handlers of the broker's listeners, each in its file under handlers/. They run on the loop of the
// request's connection.
#pragma once

#include "broker/broker.h"
#include "broker/exchange.h"

namespace skidway::protocol {
struct AddOffsetsToTxnRequest;
struct AddPartitionsToTxnRequest;
struct AlterConfigsRequest;
struct AlterReplicaLogDirsRequest;
struct ApiVersionsRequest;
struct ConsumerGroupDescribeRequest;
struct ConsumerGroupHeartbeatRequest;
struct DeleteGroupsRequest;
struct DeleteRecordsRequest;
struct DescribeAclsRequest;
struct DescribeClusterRequest;
struct DescribeConfigsRequest;
struct DescribeGroupsRequest;
struct DescribeLogDirsRequest;
struct DescribeProducersRequest;
struct DescribeTopicPartitionsRequest;
struct DescribeTransactionsRequest;
struct DescribeUserScramCredentialsRequest;
struct EndTxnRequest;
struct FetchRequest;
struct FindCoordinatorRequest;
struct HeartbeatRequest;
struct IncrementalAlterConfigsRequest;
struct InitProducerIdRequest;
struct JoinGroupRequest;
struct LeaveGroupRequest;
struct ListConfigResourcesRequest;
struct ListGroupsRequest;
struct ListOffsetsRequest;
struct ListTransactionsRequest;
struct MetadataRequest;
struct OffsetCommitRequest;
struct OffsetDeleteRequest;
struct OffsetFetchRequest;
struct OffsetForLeaderEpochRequest;
struct ProduceRequest;
struct SaslAuthenticateRequest;
struct SaslHandshakeRequest;
struct SyncGroupRequest;
struct TxnOffsetCommitRequest;
struct WriteTxnMarkersRequest;
}  // namespace skidway::protocol

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::AddOffsetsToTxnRequest> exchange);
void handle(Broker& broker, Exchange<protocol::AddPartitionsToTxnRequest> exchange);
void handle(Broker& broker, Exchange<protocol::AlterConfigsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::AlterReplicaLogDirsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ApiVersionsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ConsumerGroupDescribeRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ConsumerGroupHeartbeatRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DeleteGroupsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DeleteRecordsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeAclsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeClusterRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeConfigsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeGroupsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeLogDirsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeProducersRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeTopicPartitionsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeTransactionsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::DescribeUserScramCredentialsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::EndTxnRequest> exchange);
void handle(Broker& broker, Exchange<protocol::FetchRequest> exchange);
void handle(Broker& broker, Exchange<protocol::FindCoordinatorRequest> exchange);
void handle(Broker& broker, Exchange<protocol::HeartbeatRequest> exchange);
void handle(Broker& broker, Exchange<protocol::IncrementalAlterConfigsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::InitProducerIdRequest> exchange);
void handle(Broker& broker, Exchange<protocol::JoinGroupRequest> exchange);
void handle(Broker& broker, Exchange<protocol::LeaveGroupRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ListConfigResourcesRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ListGroupsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ListOffsetsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ListTransactionsRequest> exchange);
void handle(Broker& broker, Exchange<protocol::MetadataRequest> exchange);
void handle(Broker& broker, Exchange<protocol::OffsetCommitRequest> exchange);
void handle(Broker& broker, Exchange<protocol::OffsetDeleteRequest> exchange);
void handle(Broker& broker, Exchange<protocol::OffsetFetchRequest> exchange);
void handle(Broker& broker, Exchange<protocol::OffsetForLeaderEpochRequest> exchange);
void handle(Broker& broker, Exchange<protocol::ProduceRequest> exchange);
void handle(Broker& broker, Exchange<protocol::SaslAuthenticateRequest> exchange);
void handle(Broker& broker, Exchange<protocol::SaslHandshakeRequest> exchange);
void handle(Broker& broker, Exchange<protocol::SyncGroupRequest> exchange);
void handle(Broker& broker, Exchange<protocol::TxnOffsetCommitRequest> exchange);
void handle(Broker& broker, Exchange<protocol::WriteTxnMarkersRequest> exchange);

}  // namespace skidway::broker
