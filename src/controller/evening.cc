#include "controller/evening.h"

#include <cmath>

namespace skidway::controller {
namespace {

using Figure = int64_t Load::*;

// How many partitions that would do are compared.
constexpr size_t shortlist = 16;

std::vector<size_t> staying_sites(const Layout& layout) {
  std::vector<size_t> staying;
  for (size_t site = 0; site < layout.sites().size(); ++site) {
    if (stays(layout.sites()[site])) staying.push_back(site);
  }
  return staying;
}

// The values of one figure that count as even.
class Band {
 public:
  Band(const Layout& layout, Figure figure, Tolerance tolerance)
      : layout_(layout), figure_(figure), sites_(staying_sites(layout)) {
    for (const size_t site : sites_) mean_ += static_cast<double>(of(site));
    mean_ /= static_cast<double>(std::max<size_t>(sites_.size(), 1));
    const double slack =
        std::max(mean_ * tolerance.share, figure == &Load::bytes ? static_cast<double>(tolerance.bytes) : 0);
    low_ = static_cast<int64_t>(std::min(std::floor(mean_), std::ceil(mean_ - slack)));
    high_ = static_cast<int64_t>(std::max(std::ceil(mean_), std::floor(mean_ + slack)));
  }

  int64_t of(size_t site) const { return layout_.sites()[site].load.*figure_; }
  int64_t gap(size_t from, size_t to) const { return of(from) - of(to); }
  bool calls_for(size_t from, size_t to) const {
    return gap(from, to) > 1 && (of(from) > high_ || of(to) < low_);
  }
  bool allows_one(size_t from, size_t to) const { return of(from) > low_ && of(to) < high_; }
  // What brings one of the two to the mean, or else both together.
  int64_t ideal_transfer(size_t from, size_t to) const {
    const auto mean = static_cast<int64_t>(mean_);
    return of(from) > mean && of(to) < mean ? std::min(of(from) - mean, mean - of(to)) : gap(from, to) / 2;
  }
  const std::vector<size_t>& heaviest_first() {
    std::ranges::sort(sites_, {}, [this](size_t site) { return std::pair(-of(site), site); });
    return sites_;
  }

 private:
  const Layout& layout_;
  Figure figure_;
  std::vector<size_t> sites_;
  double mean_ = 0;
  int64_t low_ = 0;
  int64_t high_ = 0;
};

// Calls `shift(from, to)` for the pair that is furthest apart, again and again. A pair for which it has
// returned false is not tried again.
template <class Shift>
void close_gaps(Band& band, Shift shift) {
  std::set<std::pair<size_t, size_t>> hopeless;
  const auto close_one = [&] {
    const std::vector<size_t>& sites = band.heaviest_first();
    for (const size_t from : sites) {
      for (auto to = sites.rbegin(); band.calls_for(from, *to); ++to) {
        if (hopeless.contains({from, *to})) continue;
        if (shift(from, *to)) return true;
        hopeless.emplace(from, *to);
      }
    }
    return false;
  };
  while (close_one()) continue;
}

bool can_move(const Layout& layout, const Layout::Item& item, size_t from, size_t to) {
  const bool keeps_spread = layout.sites()[from].rack == layout.sites()[to].rack ||
                            layout.in_rack_of(item, to) < layout.in_rack_of(item, from);
  return !item.is_on(to) && keeps_spread && item.bytes <= layout.sites()[to].room;
}

// A partition that can move and is close to the ideal size. Among those about as close, one of the topic that
// is most lopsided between the two brokers.
std::optional<size_t> pick(const Layout& layout, size_t from, size_t to, int64_t ideal_bytes,
                           int64_t least_bytes = 0, int64_t most_bytes = INT64_MAX) {
  ideal_bytes = std::max(ideal_bytes, least_bytes);
  const auto& movable = layout.sites()[from].movable;
  if (movable.empty()) return std::nullopt;
  // Partitions of one size are entered at another point each time, or those passed over would pile up there.
  auto above = movable.lower_bound({ideal_bytes, scramble(movable.size()) % layout.items().size()});
  auto below = std::make_reverse_iterator(above);
  const int64_t grain = std::max<int64_t>(ideal_bytes / 8, 64 << 10);
  std::optional<std::tuple<int64_t, int64_t, size_t>> best;
  for (size_t compared = 0; compared < shortlist;) {
    const bool has_above = above != movable.end() && above->first <= most_bytes;
    const bool has_below = below != movable.rend() && below->first >= least_bytes;
    if (!has_above && !has_below) break;
    const bool upwards =
        has_above && (!has_below || above->first - ideal_bytes <= ideal_bytes - below->first);
    const auto [bytes, number] = upwards ? *above++ : *below++;
    const Layout::Item& item = layout.items()[number];
    if (!can_move(layout, item, from, to)) continue;
    ++compared;
    const std::tuple score(std::abs(bytes - ideal_bytes) / grain,
                           layout.share(item, to).replicas - layout.share(item, from).replicas, number);
    if (!best || score < *best) best = score;
  }
  return best ? std::optional(std::get<2>(*best)) : std::nullopt;
}

// Who can hand a leadership to whom.
class Handovers {
 public:
  Handovers(Layout& layout, const std::vector<size_t>& items)
      : layout_(layout), offers_(layout.sites().size()) {
    for (const size_t item : items) offer(item, true);
  }

  // A partition may be on neither of two brokers' common lists, so a leadership is passed along a chain.
  bool relieve(const Band& band, size_t from) {
    std::map<size_t, size_t> reached_from = {{from, from}};
    for (std::vector<size_t> ring = {from}; !ring.empty();) {
      std::vector<size_t> next;
      for (const size_t giver : ring) {
        for (const auto& [taker, items] : offers_[giver]) {
          if (!items.empty() && reached_from.try_emplace(taker, giver).second) next.push_back(taker);
        }
      }
      const auto lightest = std::ranges::min_element(next, {}, [&](size_t site) { return band.of(site); });
      if (lightest != next.end() && band.calls_for(from, *lightest)) {
        for (size_t taker = *lightest; taker != from; taker = reached_from[taker])
          hand_over(reached_from[taker], taker);
        return true;
      }
      ring = std::move(next);
    }
    return false;
  }

 private:
  void offer(size_t number, bool open) {
    const std::vector<size_t>& sites = layout_.items()[number].sites;
    for (const size_t taker : std::span(sites).subspan(1)) {
      const Layout::Site& site = layout_.sites()[taker];
      if (!stays(site) || site.registration->duty != metadata::Duty::full) continue;
      if (open) offers_[sites.front()][taker].insert(number);
      if (!open) offers_[sites.front()][taker].erase(number);
    }
  }

  void hand_over(size_t giver, size_t taker) {
    const std::set<size_t>& items = offers_[giver][taker];
    const auto end = std::ranges::next(items.begin(), 4 * shortlist, items.end());
    const size_t number = *std::ranges::min_element(items.begin(), end, {}, [&](size_t each) {
      const Layout::Item& item = layout_.items()[each];
      return layout_.share(item, taker).leaders - layout_.share(item, giver).leaders;
    });
    offer(number, false);
    layout_.prefer(number, taker);
    offer(number, true);
  }

  Layout& layout_;
  std::vector<std::map<size_t, std::set<size_t>>> offers_;
};

}  // namespace

bool stays(const Layout::Site& site) {
  return site.registration != nullptr && site.registration->duty != metadata::Duty::leaving;
}

void spread_over_racks(Layout& layout) {
  const std::vector<size_t> staying = staying_sites(layout);
  const auto replicas = [&](size_t site) { return layout.sites()[site].load.replicas; };
  const auto rack = [&](size_t site) { return layout.sites()[site].rack; };
  if (std::ranges::all_of(staying, [&](size_t site) { return rack(site) == rack(staying.front()); })) return;
  for (size_t number = 0; number < layout.items().size(); ++number) {
    const Layout::Item& item = layout.items()[number];
    const auto crowding = [&](size_t site) {
      return std::pair(layout.in_rack_of(item, site), replicas(site));
    };
    while (!item.is_fixed()) {
      const size_t from = std::ranges::max(item.sites, {}, crowding);
      if (crowding(from).first == 1) break;
      std::optional<size_t> to;
      for (const size_t site : staying) {
        if (can_move(layout, item, from, site) && (!to || crowding(site) < crowding(*to))) to = site;
      }
      if (!to || crowding(*to).first + 1 >= crowding(from).first) break;
      layout.move(number, from, *to);
    }
  }
}

void even_replicas(Layout& layout, Tolerance tolerance) {
  Band replicas(layout, &Load::replicas, tolerance);
  const Band bytes(layout, &Load::bytes, tolerance);
  close_gaps(replicas, [&](size_t from, size_t to) {
    const std::optional<size_t> item =
        pick(layout, from, to, std::max<int64_t>(bytes.gap(from, to), 0) / replicas.gap(from, to));
    if (item) layout.move(*item, from, to);
    return item.has_value();
  });
}

void even_bytes(Layout& layout, Tolerance tolerance) {
  const Band replicas(layout, &Load::replicas, tolerance);
  Band bytes(layout, &Load::bytes, tolerance);
  close_gaps(bytes, [&](size_t from, size_t to) {
    const bool trades = !replicas.allows_one(from, to);
    const std::optional<size_t> small = trades ? pick(layout, to, from, 0) : std::nullopt;
    if (trades && !small) return false;
    const int64_t returned = small ? layout.items()[*small].bytes : 0;
    const int64_t gap = bytes.gap(from, to);
    // Much copying for little gain is worse than the gap. Too large a transfer gains as little as too small a
    // one.
    const int64_t least = returned + (returned / 10) + (gap / 1000) + 1;
    const int64_t most = returned + gap - (returned / 10) - (gap / 10) - 1;
    const std::optional<size_t> large =
        pick(layout, from, to, std::min(bytes.ideal_transfer(from, to) + returned, most), least, most);
    if (!large) return false;
    layout.move(*large, from, to);
    if (small) layout.move(*small, to, from);
    return true;
  });
}

void even_leaders(Layout& layout, Tolerance tolerance, const std::vector<size_t>& items) {
  Band leaders(layout, &Load::leaders, tolerance);
  Handovers handovers(layout, items);
  const auto relieve = [&](size_t from) { return handovers.relieve(leaders, from); };
  while (std::ranges::any_of(leaders.heaviest_first(), relieve)) continue;
}

}  // namespace skidway::controller
