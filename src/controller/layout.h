// A sketch of where replicas are, on which the balancer tries its moves. Brokers and partitions go by their
// place in its lists.
#pragma once

#include <set>
#include <span>

#include "controller/balance_plan.h"

namespace skidway::controller {

class Layout {
 public:
  struct Site {
    NodeId id;
    const metadata::Broker* registration = nullptr;  // Null for one that only partitions still name.
    size_t rack = 0;
    Load load;
    // How much more it may be given. Not limited if it has not reported.
    int64_t room = INT64_MAX / 2;
    std::set<std::pair<int64_t, size_t>> movable;  // Its partitions by size, without those that are fixed.
  };
  struct Item {
    const metadata::Topic* topic = nullptr;
    size_t topic_number = 0;
    int32_t index = 0;
    const metadata::Partition* partition = nullptr;
    int64_t bytes = 0;
    std::vector<size_t> sites;  // The first is the preferred leader.
    bool necessary = false;

    bool is_on(size_t site) const { return std::ranges::count(sites, site) > 0; }
    bool is_fixed() const { return partition->is_reassigning() || !partition->leader.known(); }
  };

  // It points into the image. Partitions are shuffled, so that equal ones are taken from all topics alike.
  Layout(const metadata::Image& image, const Survey& survey);

  std::span<const Site> sites() const { return sites_; }
  std::span<const Item> items() const { return items_; }
  // How many of the item's replicas are in the site's rack.
  size_t in_rack_of(const Item& item, size_t site) const;
  // Of the item's topic.
  Load share(const Item& item, size_t site) const;

  void add(size_t item, size_t site);
  void remove(size_t item, size_t site);
  void move(size_t item, size_t from, size_t to);
  void prefer(size_t item, size_t site);
  void mark_necessary(size_t item) { items_[item].necessary = true; }

  // What it takes to get from the image to here.
  BalancePlan plan() const;

 private:
  size_t site_of(NodeId id, const metadata::Image& image);
  int64_t bytes_on(NodeId broker, const Item& item) const;
  template <class Change>
  void edit(size_t item, Change change);
  void count(size_t item, int sign);

  const Survey& survey_;
  std::vector<Site> sites_;
  std::vector<Item> items_;
  std::map<NodeId, size_t> numbers_;
  std::map<std::string, size_t> racks_;
  std::vector<std::map<size_t, Load>> shares_;  // By topic and site.
};

// The same for the same number, and unrelated to its neighbours'.
constexpr uint64_t scramble(uint64_t number) { return (number * 0x9e3779b97f4a7c15) >> 11; }

}  // namespace skidway::controller
