#include "tracks/vertexing/primary_finder.hpp"

#include "core/simd.hpp"
#include "tracks/vertexing/primary_backends.hpp"

namespace femtobarn::tracks {

template <InstructionSet>
void find_event_vertices(const PrimaryJob& job) {
  SerialThreadGroup threads;
  PrimaryFinder<simd::PackOf<float>, SerialThreadGroup>(threads, job, job.first_event).run();
}

template void find_event_vertices<simd::instruction_set>(const PrimaryJob&);

}  // namespace femtobarn::tracks
