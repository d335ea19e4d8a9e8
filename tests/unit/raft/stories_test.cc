// Plays the stories in stories/ on simulated quorums, under both ways of knowing the voters and several
// seeds.
//
// A line is one of the sentences below, or a comment after '#'. The voters are a, b, c and so on, and a is
// the first to lead. Every claim about what is so waits for that; a claim about what is not watches for a
// while.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <sstream>

#include "cluster.h"

namespace skidway::raft {
namespace {

using Words = std::vector<std::string>;

Words words_of(const std::string& line) {
  std::istringstream text(line.substr(0, line.find('#')));
  return {std::istream_iterator<std::string>(text), {}};
}

// The words that stand for the pattern's question marks.
std::optional<Words> match(const Words& pattern, const Words& words) {
  Words blanks;
  const auto fits = [&](const std::string& wanted, const std::string& word) {
    if (wanted == "?") blanks.push_back(word);
    return wanted == "?" || wanted == word;
  };
  return std::ranges::equal(pattern, words, fits) ? std::optional(blanks) : std::nullopt;
}

class Stage {
 public:
  Stage(uint64_t seed, int16_t kraft_version) : seed_(seed), kraft_version_(kraft_version) {}

  bool play(const Words& words) {
    for (const auto& [sentence, act] : sentences_) {
      if (const std::optional<Words> blanks = match(words_of(sentence), words)) return act(*blanks);
    }
    ADD_FAILURE() << "there is no such sentence";
    return false;
  }

 private:
  bool begin(int voters) {
    cluster_.emplace(seed_, voters, kraft_version_);
    for (int i = 0; i < voters; ++i) cluster_->nodes[i].start();
    if (!cluster_->commits()) return false;
    for (int i = 0; i < voters; ++i)
      cast_.push_back(&cluster_->nodes[(cluster_->leader()->id.value - 1 + i) % voters]);
    return true;
  }
  Node& node(const std::string& name) { return *cast_.at(name.at(0) - 'a'); }
  bool soon(const std::function<bool()>& claim) { return cluster_->world.run_until(claim, 10s); }
  bool propose(Node& leader, const std::string& value) {
    const Bytes values[] = {Bytes::copy_of(value)};
    return leader.quorum->append(leader.quorum->leadership().epoch, values).has_value();
  }
  bool committed(const std::string& value) const {
    return std::ranges::any_of(cluster_->history.batches, [&](const auto& batch) {
      return std::ranges::count(batch.second.second, value, &Bytes::text) > 0;
    });
  }
  bool make_dynamic() {
    Node& leader = *cluster_->leader();
    return leader.quorum->make_dynamic(leader.quorum->leadership().epoch, false) && cluster_->commits();
  }
  bool arrive(std::optional<NodeId> id) {
    cast_.push_back(&cluster_->add_controller(id));
    cast_.back()->start();
    return true;
  }
  // "abd" stands for a, b and d.
  std::vector<Node*> nodes(const std::string& names) {
    std::vector<Node*> named;
    for (const char name : names) named.push_back(&node({name}));
    return named;
  }
  bool counts_on(Node& viewer, const std::string& names) {
    const VoterSet& voters = viewer.quorum->voters();
    return voters.size() == names.size() &&
           std::ranges::all_of(nodes(names), [&](Node* voter) { return voters.contains(voter->key()); });
  }

  uint64_t seed_;
  int16_t kraft_version_;
  std::optional<Cluster> cluster_;
  std::vector<Node*> cast_;
  const std::vector<std::pair<std::string, std::function<bool(const Words&)>>> sentences_{
      {"there are ? voters", [this](const Words& w) { return begin(std::stoi(w[0])); }},
      {"? ms pass",
       [this](const Words& w) { return cluster_->world.run_for(Millis(std::stoi(w[0]))), true; }},
      {"? crashes", [this](const Words& w) { return node(w[0]).kill(), true; }},
      {"? loses power", [this](const Words& w) { return node(w[0]).cut_power(), true; }},
      {"? loses its disk", [this](const Words& w) { return node(w[0]).replace_disk(), true; }},
      {"? starts", [this](const Words& w) { return node(w[0]).start(), true; }},
      {"? is cut off", [this](const Words& w) { return cluster_->isolate(node(w[0])), true; }},
      {"? is cut off from ?",
       [this](const Words& w) {
         return cluster_->world.cut(node(w[0]).machine.host(), node(w[1]).machine.host()), true;
       }},
      {"the links heal", [this](const Words&) { return cluster_->world.heal(), true; }},
      {"the leader proposes ?",
       [this](const Words& w) {
         return soon([&] { return cluster_->leader() != nullptr; }) && propose(*cluster_->leader(), w[0]);
       }},
      {"? proposes ?", [this](const Words& w) { return propose(node(w[0]), w[1]); }},
      {"nobody leads", [this](const Words&) { return !soon([&] { return cluster_->leader() != nullptr; }); }},
      {"? leads", [this](const Words& w) { return soon([&] { return cluster_->leader() == &node(w[0]); }); }},
      {"? goes on leading",
       [this](const Words& w) { return !soon([&] { return cluster_->leader() != &node(w[0]); }); }},
      {"? resigns", [this](const Words& w) { return soon([&] { return !node(w[0]).leads(); }); }},
      {"? is committed", [this](const Words& w) { return soon([&] { return committed(w[0]); }); }},
      {"? is not committed", [this](const Words& w) { return !soon([&] { return committed(w[0]); }); }},
      {"the quorum is dynamic", [this](const Words&) { return make_dynamic(); }},
      {"another controller starts", [this](const Words&) { return arrive({}); }},
      {"another controller starts with the id of ?",
       [this](const Words& w) { return arrive(node(w[0]).id); }},
      {"? is asked to add ?",
       [this](const Words& w) { return node(w[0]).tell(node(w[1]).addition()), true; }},
      {"? is asked to remove ?",
       [this](const Words& w) { return node(w[0]).tell(node(w[1]).removal()), true; }},
      {"? counts on ?", [this](const Words& w) { return soon([&] { return counts_on(node(w[0]), w[1]); }); }},
      {"? goes on counting on ?",
       [this](const Words& w) { return !soon([&] { return !counts_on(node(w[0]), w[1]); }); }},
      {"the voters are ?", [this](const Words& w) { return cluster_->comes_to_have_voters(nodes(w[0])); }},
      {"all agree", [this](const Words&) { return cluster_->commits(); }},
  };
};

TEST(Stories, ComeTrue) {
  const std::filesystem::directory_iterator folder(SKIDWAY_SOURCE_DIR "/tests/unit/raft/stories");
  const std::set<std::filesystem::path> stories(begin(folder), end(folder));
  ASSERT_FALSE(stories.empty());
  for (const std::filesystem::path& story : stories) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      Stage stage(seed, static_cast<int16_t>(seed % 2));
      std::ifstream file(story);
      for (std::string line; std::getline(file, line);) {
        SCOPED_TRACE(fmt::format("{}, seed {}: {}", story.filename().string(), seed, line));
        ASSERT_TRUE(words_of(line).empty() || stage.play(words_of(line)));
      }
    }
  }
}

}  // namespace
}  // namespace skidway::raft
