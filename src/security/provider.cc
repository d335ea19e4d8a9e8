#include "security/provider.h"

#include <httplib.h>

#include "security/crypto.h"
#include "security/tls_context.h"

namespace skidway::security {
namespace {

constexpr size_t largest_answer_bytes = size_t{1} << 20;

}  // namespace

Result<ProviderUrl> ProviderUrl::from(runtime::Disk& disk, const config::SecuritySettings& settings,
                                      std::string_view key, const config::Properties& tls,
                                      int64_t wall_time_ms) {
  const std::string text = settings.text(key);
  if (text.contains('@') && text.find('@') < text.find('/', text.find("//") + 2) &&
      !text.starts_with("file:"))
    return fail(Failure::invalid, "{} must not hold a user or a password", settings.written(key));
  ProviderUrl url;
  url.disk_ = &disk;
  url.setting_ = fmt::format("{}={}", settings.written(key), text);
  if (text.starts_with("file:")) {
    url.path_ = httplib::detail::decode_url(text.substr(text.starts_with("file://") ? 7 : 5), false);
    return url;
  }
  std::smatch parts;
  if (!std::regex_match(text, parts,
                        std::regex(R"((https?://(?:\[[\da-fA-F:]+\]|[\w.-]+)(?::\d{1,5})?)(/.*)?)")))
    return url.blame({Failure::invalid, "write a URL that starts with https://, http:// or file:"});
  url.origin_ = parts[1];
  url.path_ = parts[2].matched ? parts[2].str() : "/";
  const auto timeout = [&](std::string_view name) {
    return settings.number(name) > 0 ? Millis(settings.number(name)) : 10s;
  };
  url.connect_timeout_ = timeout("sasl.login.connect.timeout.ms");
  url.read_timeout_ = timeout("sasl.login.read.timeout.ms");
  if (text.starts_with("https:"))
    url.tls_ = SKIDWAY_TRY(
        TlsContext::load(disk, SKIDWAY_TRY(config::SecuritySettings::of_tool(tls)), false, wall_time_ms));
  return url;
}

std::unexpected<Error> ProviderUrl::blame(const Error& why) const {
  return fail(Failure::invalid, "{}: {}", setting_, why.message);
}

Result<std::string> ProviderUrl::post_client_credentials(const std::string& id, const std::string& secret,
                                                         const std::string& scope) const {
  httplib::Params form{{"grant_type", "client_credentials"}};
  if (!scope.empty()) form.emplace("scope", scope);
  return request("Basic " + to_base64(id + ":" + secret), httplib::detail::params_to_query_str(form));
}

Result<std::string> ProviderUrl::request(const std::string& authorization, const std::string& form) const {
  if (is_file()) return std::string(SKIDWAY_TRY(disk_->read_file(path_)).text());
  httplib::Client client(origin_);
  client.set_connection_timeout(connect_timeout_);
  client.set_read_timeout(read_timeout_);
  client.set_url_encode(false);
  if (tls_) SSL_CTX_set1_cert_store(client.ssl_context(), SSL_CTX_get_cert_store(tls_->openssl.get()));
  httplib::Request request;
  request.method = form.empty() ? "GET" : "POST";
  request.path = path_;
  request.headers = {{"Accept", "application/json"}};
  if (!form.empty()) {
    request.headers.insert(
        {{"Authorization", authorization}, {"Content-Type", "application/x-www-form-urlencoded"}});
    request.body = form;
  }
  std::string answer;
  request.content_receiver = [&](const char* bytes, size_t size, uint64_t, uint64_t) {
    return answer.append(bytes, size).size() <= largest_answer_bytes;
  };
  const httplib::Result result = client.send(request);
  ERR_clear_error();
  if (answer.size() > largest_answer_bytes)
    return fail(Failure::invalid, "its answer is larger than the limit of 1 MiB");
  if (result.error() == httplib::Error::SSLServerVerification)
    return fail(Failure::invalid, "its certificate is not trusted, or is for another host");
  if (!result) return fail(Failure::other, "the request has failed: {}", httplib::to_string(result.error()));
  if (result->status != 200) return fail(Failure::other, "it answers with HTTP status {}", result->status);
  return answer;
}

}  // namespace skidway::security
