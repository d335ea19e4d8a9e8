// How an empty node comes to belong to a cluster, with no format step.
//
// A node that is alone formats itself. Otherwise the founders, which are the nodes in
// controller.quorum.voters or controller.quorum.bootstrap.servers, each put a directory id on disk and tell
// it to whoever asks. Once all are up and empty, the one with the lowest id chooses the cluster id and
// formats itself with the list of founders. Every other node asks until it finds a formatted one. If its
// directory id is in the list, it is a founder that has promised nothing yet; if not, it joins as one that
// may have lost promises.
#pragma once

#include "config/settings.h"
#include "node/storage.h"
#include "protocol/messages/found_cluster_request.h"
#include "rpc/server.h"
#include "runtime/task.h"

namespace skidway::node {

// Of the controller listener.
using CurrentGate = std::function<std::shared_ptr<const rpc::Gate>()>;

// Yields locked and formatted storage, waiting for other nodes as long as it takes and saying for whom. An
// empty controller that is not alone listens on its controller listener meanwhile, so bind that afterwards.
// Give it settings whose host name is set.
runtime::Task<Result<Storage>> form_or_join(runtime::Loop& loop, config::Settings settings,
                                            CurrentGate gate = nullptr);

// A running controller's answer to FoundCluster, which its listener must serve and advertise. It never
// changes.
protocol::FoundClusterResponse answer_founder(NodeId node_id, const Storage& storage);

}  // namespace skidway::node
