// Decisions that set and remove SCRAM credentials. A user who is refused leaves no record, and the others of
// the request go ahead.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/alter_user_scram_credentials_request.h"

namespace skidway::controller {

protocol::AlterUserScramCredentialsResponse decide(Draft& draft,
                                                   const protocol::AlterUserScramCredentialsRequest& request);
protocol::AlterUserScramCredentialsResponse refusal(const protocol::AlterUserScramCredentialsRequest& request,
                                                    const Refusal& reason);

}  // namespace skidway::controller
