// Decisions that create and delete ACLs.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/create_acls_request.h"
#include "protocol/messages/delete_acls_request.h"

namespace skidway::controller {

protocol::CreateAclsResponse decide(Draft& draft, const protocol::CreateAclsRequest& request);
protocol::DeleteAclsResponse decide(Draft& draft, const protocol::DeleteAclsRequest& request);

// The same error for every entry of a request.
protocol::CreateAclsResponse refusal(const protocol::CreateAclsRequest& request, const Refusal& reason);
protocol::DeleteAclsResponse refusal(const protocol::DeleteAclsRequest& request, const Refusal& reason);

Refusal no_authorizer();
Refusal bad_acl_filter();

}  // namespace skidway::controller
