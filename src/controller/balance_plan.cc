#include "controller/balance_plan.h"

#include "controller/evening.h"
#include "controller/leadership.h"

namespace skidway::controller {
namespace {

using metadata::Duty;
using metadata::Image;

bool is_leaving(const metadata::Broker* broker) { return broker != nullptr && broker->duty == Duty::leaving; }

class Planner {
 public:
  Planner(const Image& image, const Survey& survey) : image_(image), layout_(image, survey) {}

  BalancePlan plan(std::optional<Tolerance> tolerance) {
    const bool evens = tolerance && all_are_in_service();
    std::vector<size_t> by_size(layout_.items().size());
    for (size_t number = 0; number < by_size.size(); ++number) by_size[number] = number;
    // The small ones then make up for the large.
    std::ranges::stable_sort(by_size, std::greater(),
                             [this](size_t number) { return layout_.items()[number].bytes; });
    std::vector<size_t> reorderable;
    for (const size_t number : by_size) {
      if (do_what_is_necessary(number, evens) || (evens && !layout_.items()[number].is_fixed()))
        reorderable.push_back(number);
    }
    if (evens) {
      spread_over_racks(layout_);
      even_replicas(layout_, *tolerance);
      even_bytes(layout_, *tolerance);
    }
    even_leaders(layout_, tolerance.value_or(Tolerance()), reorderable);
    BalancePlan plan = layout_.plan();
    plan.obstacle = std::move(obstacle_);
    return plan;
  }

 private:
  template <class... Args>
  void hinder(fmt::format_string<Args...> reason, Args&&... args) {
    if (!obstacle_) obstacle_ = fmt::format(reason, std::forward<Args>(args)...);
  }

  // Otherwise the cluster would be evened out for a shape that it is about to lose.
  bool all_are_in_service() {
    for (const auto& [id, broker] : image_.brokers) {
      if (broker.duty == Duty::drained) hinder("broker {0} is drained. Run `skidway cluster resume {0}`", id);
      if (broker.duty == Duty::full && !broker.active())
        hinder("broker {0} is down. Start it, or run `skidway cluster decommission {0}`", id);
    }
    return !obstacle_;
  }

  // Only evening out gives up on an unregistered broker, since another may be about to take its id.
  bool must_leave(size_t site, bool evens) const {
    return evens ? !stays(layout_.sites()[site]) : is_leaving(layout_.sites()[site].registration);
  }

  std::optional<size_t> new_home(const Layout::Item& item, std::optional<size_t> replaced = std::nullopt) {
    const auto burden = [&](size_t number) {
      const Layout::Site& site = layout_.sites()[number];
      const bool frees_rack = replaced && layout_.sites()[*replaced].rack == site.rack;
      return std::tuple(layout_.in_rack_of(item, number) - (frees_rack ? 1 : 0), site.registration->duty,
                        site.load.replicas, site.load.bytes);
    };
    std::optional<size_t> best;
    std::optional<NodeId> full;
    for (size_t number = 0; number < layout_.sites().size(); ++number) {
      const Layout::Site& site = layout_.sites()[number];
      if (!stays(site) || !site.registration->active() || item.is_on(number)) continue;
      if (item.bytes > site.room) full = site.id;
      if (item.bytes <= site.room && (!best || burden(number) < burden(*best))) best = number;
    }
    if (!best && full)
      hinder("broker {} lacks the disk space for {}-{}, or is cordoned", *full, item.topic->name, item.index);
    return best;
  }

  size_t most_dispensable(const Layout::Item& item) const {
    return std::ranges::max(item.sites, {}, [&](size_t number) {
      const Layout::Site& site = layout_.sites()[number];
      return std::tuple(!stays(site), !item.partition->in_isr(site.id), layout_.in_rack_of(item, number),
                        site.load.replicas, site.id != item.partition->leader);
    });
  }

  // Whether it has changed the partition.
  bool do_what_is_necessary(size_t number, bool evens) {
    const Layout::Item& item = layout_.items()[number];
    const metadata::Partition& partition = *item.partition;
    const std::vector<size_t> before = item.sites;
    const auto wanted =
        partition.wanted_replicas > 0 ? static_cast<size_t>(partition.wanted_replicas) : before.size();
    const bool evacuates =
        std::ranges::any_of(before, [&](size_t site) { return must_leave(site, evens); }) ||
        std::ranges::any_of(partition.removing_replicas,
                            [&](NodeId id) { return is_leaving(image_.broker(id)); });
    if (evacuates || partition.wanted_replicas > 0) layout_.mark_necessary(number);
    if (!partition.leader.known()) {
      if (item.necessary || partition.is_reassigning())
        hinder("{}-{} has no leader to copy from", item.topic->name, item.index);
      return false;
    }

    while (item.sites.size() > wanted) layout_.remove(number, most_dispensable(item));
    for (const size_t site : std::vector(item.sites)) {
      if (!must_leave(site, evens)) continue;
      if (const std::optional<size_t> home = new_home(item, site)) {
        layout_.move(number, site, *home);
      } else {
        hinder("no broker that is up can take the replica of {}-{} on broker {}", item.topic->name,
               item.index, layout_.sites()[site].id);
      }
    }
    while (item.sites.size() < wanted) {
      const std::optional<size_t> home = new_home(item);
      if (!home) break;
      layout_.add(number, *home);
    }
    if (item.sites.size() < std::min(wanted, staying_))
      hinder("{}-{} waits for a broker that is down", item.topic->name, item.index);
    if (item.sites != before) return true;
    for (const NodeId member :
         partition.is_reassigning() ? partition.target_replicas() : std::vector<NodeId>()) {
      if (!partition.in_isr(member) && !can_serve(image_, partition, member))
        hinder("the move of {}-{} waits for broker {}, which is down or has lost that directory",
               item.topic->name, item.index, member);
    }
    return false;
  }

  const Image& image_;
  Layout layout_;
  size_t staying_ = std::ranges::count_if(layout_.sites(), stays);
  std::optional<std::string> obstacle_;
};

}  // namespace

bool has_necessary_moves(const Image& image) {
  size_t staying = 0;
  for (const auto& [id, broker] : image.brokers) staying += is_leaving(&broker) ? 0 : 1;

  for (const auto& [name, topic] : image.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (partition.wanted_replicas == 0 && staying == image.brokers.size()) continue;
      const std::vector<NodeId> target = partition.target_replicas();
      const auto wanted = static_cast<size_t>(partition.wanted_replicas);
      if (wanted > 0 && (target.size() > wanted || target.size() < std::min(wanted, staying))) return true;
      if (std::ranges::any_of(target, [&](NodeId id) { return is_leaving(image.broker(id)); })) return true;
    }
  }
  return false;
}

BalancePlan plan_balance(const Image& image, const Survey& survey, std::optional<Tolerance> tolerance) {
  return Planner(image, survey).plan(tolerance);
}

}  // namespace skidway::controller
