// Each feature of the track fits, for a few tracks and for many. On a GPU the hits are resident.

#include "../tests/cpp/tracks/variants.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "sweep.hpp"

namespace femtobarn::tracks {
namespace {

template <class Real>
auto make_fit_call(const Hits<Real>& hits, Options<Real> options, const Device& device) {
  options.device = device;
  return [=, result = std::make_shared<Tracks<Real>>(), workspace = std::make_shared<Workspace>()] {
    fit(hits, options, *result, *workspace);
  };
}

/// The first `hits` hits of tracks in a barrel of 32 layers.
struct TruncatedTracks : DeviceSample<float> {
  TruncatedTracks(std::size_t count, int hits, int gpu)
      : DeviceSample(make_sample(count, hits), gpu) {}

  static Sample<float> make_sample(std::size_t count, int hits) {
    static const Sample<float> source = simulate_sample<float>(make_dense_barrel(), 5000, 0.6);
    Sample<float> sample;
    for (std::size_t i = 0; i < count; ++i) sample.append_track(source, i % source.size(), hits);
    return sample;
  }
};

constexpr std::pair<const char*, Method> methods[] = {
    {"broken_line", Method::broken_line}, {"riemann", Method::riemann}, {"prefit", Method::prefit}};

void add_fits(const Device& device, std::size_t count) {
  for (const int hits : {3, 4, 5, 7, 10, 13, 19, 25, 32}) {
    for (const auto& [name, method] : methods) {
      register_feature(device, count, format_message(hits, "_hits/", name), [=, method = method] {
        return make_fit_call(get_cached<TruncatedTracks>(count, hits, device.gpu()).hits(),
                             {.field = 3.8, .method = method}, device);
      });
    }
  }
  register_feature(device, count, "4_hits/medium", [=] {
    return make_fit_call(get_cached<TruncatedTracks>(count, 4, device.gpu()).hits(),
                         {.field = 3.8, .material = UniformMaterial{1300}}, device);
  });
  for (std::size_t i = 0;
       const auto& named : SampleWithOptionalArrays<float>(0, host).list_variants()) {
    for (const auto& [name, method] : std::span(methods, 2)) {
      register_feature(device, count, format_message(named.name, "/", name), [=, method = method] {
        auto variant =
            get_cached<SampleWithOptionalArrays<float>>(count, device.gpu()).list_variants()[i];
        variant.options.method = method;
        return make_fit_call(variant.hits, variant.options, device);
      });
    }
    ++i;
  }
}

void add_derived_quantities(const Device& device, std::size_t count) {
  const auto hits = [=] {
    return get_cached<SampleWithOptionalArrays<double>>(count, device.gpu()).device_sample.hits();
  };
  const auto fitted = [=] { return fit(hits(), {.field = 3.8, .device = device}); };
  register_feature(device, count, "float64",
                   [=] { return make_fit_call(hits(), {.field = 3.8}, device); });
  register_feature(device, count, "momentum",
                   [=] { return [tracks = fitted()] { momentum(tracks); }; });
  register_feature(device, count, "convert",
                   [=] { return [tracks = fitted()] { convert(tracks, Convention::cms); }; });
  register_feature(device, count, "pair_mass", [=] {
    std::vector<std::int64_t> rows(count + 1);
    for (std::size_t i = 0; i <= count; ++i) rows[i] = static_cast<std::int64_t>(i % count);
    return [=, tracks = fitted(), index = Array<std::int64_t>(rows, device.gpu())] {
      pair_mass(tracks, index.view().subview(0, count), index.view().subview(1, count), 0.1, 0.1);
    };
  });
  register_feature(device, count, "global_covariance", [=] {
    return [position = hits().position] {
      global_covariance<double>({.sigma_u = 0.01, .sigma_v = 0.02, .position = position});
    };
  });
  if (device.is_cuda()) return;
  for (const bool shuffled : {false, true}) {
    register_feature(
        device, count, shuffled ? "group_hits/shuffled_ids" : "group_hits/in_order", [=] {
          std::vector<std::int64_t> ids(10 * count);
          for (std::size_t i = 0; i < ids.size(); ++i) {
            ids[i] = static_cast<std::int64_t>(shuffled ? i / 10 * 7919 % count : i / 10);
          }
          return [ids, position = hits().position] { group_hits({ids, position}); };
        });
  }
  register_feature(device, count, "simulation", [=] {
    return [=] { simulate_sample<double>(sim::Tracker::barrel(sim::full_radii), count); };
  });
}

[[maybe_unused]] const bool is_registered = []() noexcept {
  for (const Device& device : list_benchmark_devices()) {
    for (const std::size_t count : {7, device.is_cuda() ? 345'679 : 34'567}) {
      add_fits(device, count);
      add_derived_quantities(device, count);
    }
  }
  return true;
}();

}  // namespace
}  // namespace femtobarn::tracks
