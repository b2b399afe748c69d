#pragma once

namespace femtobarn::cuda {

inline constexpr unsigned warp_size = 32;
inline constexpr unsigned full_warp_mask = 0xFFFFFFFF;

}  // namespace femtobarn::cuda
