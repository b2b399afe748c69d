#pragma once

// Copies between the host and a GPU: the geometry's tables, and the chunks of a batch.

#include "calo/clustering/cuda/workspace.hpp"

namespace femtobarn::calo {

/// Points `job` at the copy of the geometry on `gpu`. Each table is uploaded at its first use.
void bind_gpu_tables(const Detector& detector, int gpu, Job& job);

/// Uploads the events [first_event, end_event) of `request`, and makes `chunk` a job of just those.
/// The request's input clusters must be in host memory, as its events are.
void upload_chunk(const Request& request, std::size_t first_event, std::size_t end_event,
                  cuda::ChunkUploader& uploader, Stream stream, GpuChunk& chunk);

/// Appends the result of a finished `chunk` to `builder`. `buffer` is reusable host memory.
void download_chunk(const GpuChunk& chunk, Array<float>& buffer, Stream stream,
                    ResultBuilder& builder);

}  // namespace femtobarn::calo
