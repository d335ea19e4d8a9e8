#include "node/security_keeper.h"

#include <algorithm>

#include "security/credentials.h"
#include "security/gate.h"
#include "security/sasl_client.h"
#include "security/sasl_server.h"
#include "security/tls_context.h"

namespace skidway::node {
namespace {

using config::SecuritySettings;
using security::TlsContext;
using TlsPointer = std::shared_ptr<const TlsContext>;

constexpr Duration look_interval = 1s;

// In the pool.
struct Renewal {
  // Null if nothing has changed.
  Result<TlsPointer> operator()() const {
    if (!settings_changed && !old->files_have_changed(*disk)) return nullptr;
    const TlsPointer renewed = SKIDWAY_TRY(TlsContext::load(*disk, settings, serves, wall_time_ms));
    if (between_nodes && old->check_trusts_itself(wall_time_ms))
      SKIDWAY_TRY(renewed->check_trusts_itself(wall_time_ms));
    return renewed;
  }

  runtime::Disk* disk;
  SecuritySettings settings;
  bool settings_changed;
  bool serves;
  bool between_nodes;
  TlsPointer old;
  int64_t wall_time_ms;
};

}  // namespace

SecurityKeeper::Protection& SecurityKeeper::protection_of(const std::string& listener) {
  return protections_.try_emplace(listener, SecuritySettings::of_listener(settings_, listener)).first->second;
}

Result<> SecurityKeeper::load() {
  users_ = std::make_shared<security::UserDirectory>();
  for (const config::Listener& listener : settings_.listeners) protection_of(listener.name).serves = true;
  protection_of(settings_.controller_listener_names.front()).diallers = {&loop_};
  if (settings_.is_broker)
    protection_of(settings_.inter_broker_listener_name).diallers = resources_.data_loops;
  std::erase_if(protections_, [](const auto& entry) {
    return !entry.second.wanted.has_tls() && !entry.second.wanted.has_sasl();
  });
  const std::string& of_controller = settings_.controller_listener_names.front();
  if (settings_.is_controller && !protections_.empty() && !protections_.contains(of_controller)) {
    loop_.logger("security")
        .warning("Listener {} is PLAINTEXT: whoever reaches it can change users and settings", of_controller);
  }
  for (auto& [listener, protection] : protections_) {
    if (protection.wanted.has_tls())
      protection.tls = SKIDWAY_TRY(
          TlsContext::load(loop_.disk(), protection.wanted, protection.serves, loop_.wall_time_ms()));
    if (protection.wanted.has_sasl()) SKIDWAY_TRY(load_sasl(protection));
    put_in_force(protection);
    if (protection.tls) tasks_.spawn(follow_stores(&protection));
  }
  return {};
}

Result<> SecurityKeeper::load_sasl(Protection& protection) {
  const SecuritySettings& settings = protection.wanted;
  if (protection.serves)
    protection.sasl_server =
        SKIDWAY_TRY(security::SaslServer::load(loop_, settings, resources_.java_options, users_));
  const bool of_controller = settings_.is_controller_listener(settings.listener());
  // A broker that is alone has nobody to log in to.
  if (protection.diallers.empty() || (settings_.alone && !of_controller &&
                                      settings.text("sasl.mechanism.inter.broker.protocol") == "GSSAPI"))
    return {};
  const std::string_view key =
      of_controller ? "sasl.mechanism.controller.protocol" : "sasl.mechanism.inter.broker.protocol";
  protection.sasl_client =
      SKIDWAY_TRY(security::SaslClient::load(loop_, settings, key, resources_.java_options));
  if (!protection.serves) return {};
  if (std::ranges::count(protection.sasl_server->mechanisms(), protection.sasl_client->mechanism()) == 0) {
    return fail(Failure::invalid, "{}={}: listener {} does not have it: add it to {}", key,
                protection.sasl_client->mechanism(), settings.listener(),
                settings.written("sasl.enabled.mechanisms"));
  }
  // Users are in the log that the quorum has yet to elect a leader for. Until then the nodes' own is the only
  // one.
  if (const auto own = of_controller ? protection.sasl_client->as_scram_user() : std::nullopt) {
    metadata::Users users;
    users[own->name][own->mechanism] = own->credential;
    users_->replace(std::move(users));
  }
  return {};
}

std::shared_ptr<const rpc::Gate> SecurityKeeper::gate(const std::string& listener) const {
  const auto found = protections_.find(listener);
  return found != protections_.end() ? found->second.gate : nullptr;
}

void SecurityKeeper::put_in_force(Protection& protection) {
  if (protection.serves)
    protection.gate = security::make_gate(protection.in_force, protection.tls, protection.sasl_server);
  for (runtime::Loop* loop : protection.diallers) {
    runtime::Job hand_over =
        [loop, credentials = security::make_credentials(*loop, protection.tls, protection.sasl_client)] {
          loop->network().set_credentials(credentials);
        };
    loop == &loop_ ? hand_over() : loop->post(std::move(hand_over));
  }
  if (protection.tls && protection.tls->certificate) {
    loop_.logger("security")
        .info("Listener {} has the certificate of {}, which is valid until {}",
              protection.in_force.listener(), protection.tls->certificate->subject,
              protection.tls->certificate->not_after);
  }
}

void SecurityKeeper::on_image(const metadata::Image& image, const metadata::Delta& delta) {
  if (delta.everything || delta.users) users_->replace(image.users);
  if (!delta.everything && !delta.broker_configs) return;
  for (auto& [listener, protection] : protections_) {
    protection.wanted =
        SecuritySettings::of_listener(settings_, listener, image.broker_configs(settings_.node_id));
    if (protection.look_now) std::exchange(protection.look_now, nullptr)();
  }
}

// A renewal that fails is tried again at each look, since its files may be replaced one after another.
runtime::Task<> SecurityKeeper::follow_stores(Protection* protection) {
  runtime::Timer pause(loop_);
  for (std::string complaint;;) {
    const runtime::Future<> due;
    protection->look_now = due.callback();
    pause.start(look_interval, due.callback());
    co_await due;
    const Renewal renewal{&loop_.disk(),
                          protection->wanted,
                          protection->wanted != protection->in_force,
                          protection->serves,
                          !protection->diallers.empty(),
                          protection->tls,
                          loop_.wall_time_ms()};
    const runtime::Future<Result<TlsPointer>> looked;
    loop_.compute(renewal, looked.callback());
    const Result<TlsPointer> renewed = co_await looked;
    const std::string before = std::exchange(complaint, renewed ? "" : renewed.error().message);
    if (!renewed && complaint != before)
      loop_.logger("security")
          .warning("Listener {} keeps its old stores: {}", renewal.settings.listener(), complaint);
    if (!renewed || !*renewed) continue;
    protection->in_force = renewal.settings;
    protection->tls = *renewed;
    put_in_force(*protection);
  }
}

}  // namespace skidway::node
