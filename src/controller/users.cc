#include "controller/users.h"

#include "security/scram.h"

namespace skidway::controller {
namespace {

using Request = protocol::AlterUserScramCredentialsRequest;
using metadata::ScramMechanism;

constexpr size_t most_changes = 10'000;
constexpr size_t longest_salt = 1024;

std::map<std::string, int> mentions_in(const Request& request) {
  std::map<std::string, int> mentions;
  for (const auto& deletion : request.deletions) ++mentions[deletion.name];
  for (const auto& upsertion : request.upsertions) ++mentions[upsertion.name];
  return mentions;
}

Verdict<ScramMechanism> check(const std::string& user, int8_t number) {
  if (user.empty()) return refuse(ErrorCode::unacceptable_credential, "A user needs a name.");
  const ScramMechanism mechanism{number};
  if (security::scram_mechanism(security::name_of(mechanism))) return mechanism;
  return refuse(ErrorCode::unsupported_sasl_mechanism, "There is no SCRAM mechanism {}.", int{number});
}

Verdict<> change(Draft& draft, const Request::ScramCredentialDeletion& deletion) {
  const ScramMechanism mechanism = SKIDWAY_TRY(check(deletion.name, deletion.mechanism));
  const auto* credentials = draft.image().users.find(deletion.name);
  if (credentials == nullptr || !credentials->contains(mechanism))
    return refuse(ErrorCode::resource_not_found, "The user has no password for {}.",
                  security::name_of(mechanism));
  draft.add(protocol::RemoveUserScramCredentialRecord{deletion.name, deletion.mechanism});
  draft.note("removed the {} password of user '{:.200}'", security::name_of(mechanism), deletion.name);
  return {};
}

Verdict<> change(Draft& draft, const Request::ScramCredentialUpsertion& upsertion) {
  const ScramMechanism mechanism = SKIDWAY_TRY(check(upsertion.name, upsertion.mechanism));
  if (upsertion.iterations < security::least_scram_iterations ||
      upsertion.iterations > security::most_scram_iterations) {
    return refuse(ErrorCode::unacceptable_credential, "Iterations must be from {} to {}.",
                  security::least_scram_iterations, security::most_scram_iterations);
  }
  for (const Bytes* bytes : {&upsertion.salt, &upsertion.salted_password}) {
    if (bytes->empty() || bytes->size() > longest_salt)
      return refuse(ErrorCode::unacceptable_credential,
                    "A salt and a salted password have from 1 to {} bytes.", longest_salt);
  }
  draft.add(
      metadata::record_of(upsertion.name, mechanism,
                          security::credential_of(mechanism, upsertion.salted_password.text(),
                                                  std::string(upsertion.salt.text()), upsertion.iterations)));
  draft.note("set the {} password of user '{:.200}'", security::name_of(mechanism), upsertion.name);
  return {};
}

}  // namespace

Request::Response decide(Draft& draft, const Request& request) {
  if (request.deletions.size() + request.upsertions.size() > most_changes)
    return refusal(
        request, {ErrorCode::policy_violation, fmt::format("A request may make {} changes.", most_changes)});
  std::map<std::string, int> mentions = mentions_in(request);
  Request::Response response;
  const auto answer = [&](const auto& wish) {
    const int count = std::exchange(mentions[wish.name], 0);
    if (count == 0) return;
    auto& result = response.results.emplace_back();
    result.user = wish.name;
    report(result, count == 1
                       ? change(draft, wish)
                       : refuse(ErrorCode::duplicate_resource, "The request names the user more than once."));
  };
  for (const auto& deletion : request.deletions) answer(deletion);
  for (const auto& upsertion : request.upsertions) answer(upsertion);
  return response;
}

Request::Response refusal(const Request& request, const Refusal& reason) {
  Request::Response response;
  for (const auto& [user, count] : mentions_in(request))
    response.results.push_back({user, reason.code, reason.message});
  return response;
}

}  // namespace skidway::controller
