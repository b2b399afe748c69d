#pragma once

#include <array>
#include <vector>

#include "calo/clustering/hit_request.hpp"

namespace femtobarn::calo {

/// Turns the hits of one event at a time into tables, on one thread.
class HitLinker {
 public:
  /// Returns a job whose only event is the event `event_index` of `request`. The job is valid until
  /// the next call.
  const Job& link_event(const HitRequest& request, std::size_t event_index);

 private:
  /// Returns false if the event has too many links.
  bool store_links(const HitEvent& event);

  Array<std::byte> memory_;
  std::vector<u32> links_;
  std::array<i64, 2> offsets_{};
  Job job_{};
};

}  // namespace femtobarn::calo
