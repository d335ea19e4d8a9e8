#include "cli/user.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/brokers.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "protocol/messages/alter_user_scram_credentials_request.h"
#include "protocol/messages/describe_user_scram_credentials_request.h"
#include "security/scram.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;
using security::ScramMechanism;
// Each makes one change, since a request may name a user only once.
using Alteration = protocol::AlterUserScramCredentialsRequest;

Result<std::string> read_password() {
  std::string password;
  if (::isatty(STDIN_FILENO) == 0) {
    std::getline(std::cin, password);
    if (password.ends_with('\r')) password.pop_back();
  } else {
    const auto ask = [](const char* prompt) {
      const char* typed = ::getpass(prompt);
      return std::string(typed != nullptr ? typed : "");
    };
    password = ask("Password: ");
    if (password != ask("Once more: "))
      return fail(Failure::invalid, "the passwords differ, so nothing was changed");
  }
  if (password.empty()) return fail(Failure::invalid, "the password is empty: give it on standard input");
  return password;
}

std::vector<ScramMechanism> chosen_mechanisms(const UserOptions& options) {
  std::vector<ScramMechanism> chosen;
  for (const ScramMechanism mechanism : security::scram_mechanisms) {
    if (options.mechanisms.empty() ||
        std::ranges::count(options.mechanisms, security::name_of(mechanism)) > 0)
      chosen.push_back(mechanism);
  }
  return chosen;
}

Task<Result<>> list(Brokers& brokers, bool json) {
  protocol::DescribeUserScramCredentialsRequest everyone;
  everyone.users.reset();
  auto response = co_await brokers.any().call(everyone, request_timeout);
  if (!response) co_return std::unexpected(response.error());
  if (response->error_code != ErrorCode::none)
    co_return fail(Failure::other, "cannot list the users: {}",
                   explain(response->error_code, response->error_message));
  std::ranges::sort(response->results, {}, [](const auto& result) { return result.user; });
  Table table({"user", "mechanism", "iterations"});
  for (auto& result : response->results) {
    std::ranges::sort(result.credential_infos, {}, [](const auto& each) { return each.mechanism; });
    for (const auto& [mechanism, iterations] : result.credential_infos)
      table.add({result.user, security::name_of(ScramMechanism{mechanism}), iterations});
  }
  co_return print(json ? table.as_json().line() : table.as_text());
}

// Yields the mechanisms for which something has changed.
Task<Result<std::vector<std::string_view>>> alter(Brokers& brokers, std::string user,
                                                  std::map<ScramMechanism, Alteration> alterations) {
  std::vector<std::string_view> changed;
  for (const auto& each : alterations) {
    const std::string_view mechanism = security::name_of(each.first);
    const auto response = co_await brokers.any().call(each.second, request_timeout);
    if (!response || response->results.size() != 1) {
      co_return fail(Failure::other, "the change to user '{}' for {} was not confirmed ({}): try again", user,
                     mechanism, response ? "the reply does not name it" : response.error().message);
    }
    const auto& result = response->results.front();
    if (result.error_code == ErrorCode::resource_not_found) continue;
    if (result.error_code != ErrorCode::none)
      co_return fail(Failure::other, "cannot change user '{}' for {}: {}", user, mechanism,
                     explain(result.error_code, result.error_message));
    changed.push_back(mechanism);
  }
  co_return changed;
}

Result<> report(const ToolOptions& tool, const std::string& user, std::string_view verb,
                const std::vector<std::string_view>& mechanisms) {
  Json names = Json::array();
  for (const std::string_view mechanism : mechanisms) names.push_back(mechanism);
  if (tool.json) return print(Json::object({{"user", user}, {"mechanisms", names}}).line());
  const std::string shown = escape_control_characters(user);
  return print(mechanisms.empty() ? fmt::format("User {} has no such password.\n", shown)
                                  : fmt::format("{} the password of {} for {}.\n", verb, shown,
                                                fmt::join(mechanisms, " and ")));
}

}  // namespace

Result<> list_users(const ToolOptions& tool, const UserOptions& /*options*/) {
  return with_brokers(tool, [&](Brokers& brokers) { return list(brokers, tool.json); });
}

Result<> set_user(const ToolOptions& tool, const UserOptions& options) {
  const std::string password = SKIDWAY_TRY(read_password());
  std::map<ScramMechanism, Alteration> alterations;
  for (const ScramMechanism mechanism : chosen_mechanisms(options)) {
    const std::string salt = security::random_scram_text();
    alterations[mechanism].upsertions = {
        {options.name, std::to_underlying(mechanism), options.iterations, Bytes::copy_of(salt),
         Bytes::copy_of(security::salted_password(mechanism, password, salt, options.iterations))}};
  }
  const auto changed = SKIDWAY_TRY(
      with_brokers(tool, [&](Brokers& brokers) { return alter(brokers, options.name, alterations); }));
  return report(tool, options.name, "Set", changed);
}

Result<> delete_user(const ToolOptions& tool, const UserOptions& options) {
  SKIDWAY_TRY(confirm(fmt::format("delete user '{}'", options.name), tool.yes));
  std::map<ScramMechanism, Alteration> alterations;
  for (const ScramMechanism mechanism : chosen_mechanisms(options))
    alterations[mechanism].deletions = {{options.name, std::to_underlying(mechanism)}};
  const auto changed = SKIDWAY_TRY(
      with_brokers(tool, [&](Brokers& brokers) { return alter(brokers, options.name, alterations); }));
  if (changed.empty() && !options.if_exists)
    return fail(Failure::not_found,
                "user '{}' has no such password. `skidway user list` shows those who have", options.name);
  return report(tool, options.name, "Deleted", changed);
}

}  // namespace skidway::cli
