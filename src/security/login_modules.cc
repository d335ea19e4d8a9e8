#include "security/login_modules.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "security/scram.h"

namespace skidway::security {
namespace {

using config::SecuritySettings;

constexpr std::string_view jaas_key = "sasl.jaas.config";
constexpr std::string_view plain_module = "org.apache.kafka.common.security.plain.PlainLoginModule";
constexpr std::string_view scram_module = "org.apache.kafka.common.security.scram.ScramLoginModule";
constexpr std::string_view oauth_module =
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

// Empty if there is no file, or no entry in it.
Result<JaasEntry> entry_in_file(runtime::Disk& disk, const SecuritySettings& settings,
                                std::string_view java_options) {
  config::Properties properties = system_properties_in(java_options);
  std::string path = properties["java.security.auth.login.config"];
  if (path.empty()) return JaasEntry();
  // Java allows a second '=', and a URL.
  for (const std::string_view prefix : {"=", "file://", "file:"}) {
    if (path.starts_with(prefix)) path.erase(0, prefix.size());
  }
  const Result<Bytes> text = disk.read_file(path);
  auto entries = text ? parse_jaas_file(text->text(), properties) : std::unexpected(text.error());
  if (!entries)
    return fail(Failure::invalid, "the JAAS file {} of KAFKA_OPTS: {}", path, entries.error().message);
  if (settings.listener().empty()) return (*entries)["KafkaClient"];
  const std::string own = absl::AsciiStrToLower(settings.listener()) + ".KafkaServer";
  return (*entries)[entries->contains(own) ? own : "KafkaServer"];
}

Result<JaasEntry> entry_for(runtime::Disk& disk, const SecuritySettings& settings,
                            const std::string& mechanism, std::string_view java_options) {
  const SecuritySettings own = settings.for_mechanism(mechanism);
  const bool is_own = settings.listener().empty() || own.written(jaas_key) != settings.written(jaas_key);
  if (!is_own || own.text(jaas_key).empty()) {
    if (JaasEntry entry = SKIDWAY_TRY(entry_in_file(disk, settings, java_options)); !entry.empty())
      return entry;
  }
  Result<JaasEntry> entry = parse_jaas_entry(own.text(jaas_key));
  if (!entry) return fail(Failure::invalid, "{}: {}", own.written(jaas_key), entry.error().message);
  return entry;
}

}  // namespace

Result<LoginModule> login_module_for(runtime::Disk& disk, const SecuritySettings& settings,
                                     const std::string& mechanism, std::string_view java_options) {
  const JaasEntry entry = SKIDWAY_TRY(entry_for(disk, settings, mechanism, java_options));
  // Either of the two with a user and a password serves both kinds of mechanism, as in Kafka.
  std::vector wanted{plain_module, scram_module};
  if (scram_mechanism(mechanism)) std::ranges::reverse(wanted);
  if (mechanism == "OAUTHBEARER") wanted = {oauth_module};
  for (const std::string_view name : wanted) {
    if (const auto found = std::ranges::find(entry, name, &LoginModule::class_name); found != entry.end())
      return *found;
  }
  for (const LoginModule& module : entry) {
    if (module.class_name == plain_module || module.class_name == scram_module ||
        module.class_name == oauth_module)
      continue;
    return fail(Failure::unsupported, "JAAS asks for {:.200}, which skidway does not have: for {}, use {}",
                module.class_name, mechanism, wanted.front());
  }
  return LoginModule();
}

Result<> check_mechanism(const SecuritySettings& settings, std::string_view key,
                         const std::string& mechanism) {
  if (mechanism == "PLAIN" || mechanism == "OAUTHBEARER" || scram_mechanism(mechanism)) return {};
  return fail(
      Failure::unsupported,
      "{} asks for {}, which skidway does not have: use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
      settings.written(key), mechanism == "GSSAPI" ? "GSSAPI (Kerberos)" : fmt::format("'{}'", mechanism));
}

}  // namespace skidway::security
