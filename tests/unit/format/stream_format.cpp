#include "format/stream_format.hpp"

#include "support.hpp"

namespace cudaipc::test {

TEST_CASE("a stream's format is read back from its caps, with or without a memory feature") {
  const StreamFormat tensor = TensorFormat("float16", {100, 768});
  const StreamFormat video = VideoFormat::make("NV12", 64, 48);
  for (const StreamFormat& format :
       {tensor, video, StreamFormat(TensorFormat("bool", {})),
        StreamFormat(VideoFormat::make("grbg12le", 5, 3)), StreamFormat(EmptyFormat())}) {
    CHECK(StreamFormat::from_caps(format.caps()).caps() == format.caps());
    CHECK(StreamFormat::from_caps(format.cuda_caps()).caps() == format.caps());
    for (const bool on_gpu : {false, true}) CHECK(format.fits(format.layout(on_gpu)));
  }
  CHECK(tensor.layout(true).size == 100 * 768 * 2);
  for (const uint64_t rows : {0, 1, 99}) CHECK(tensor.fits({.size = rows * 768 * 2}));
  CHECK_FALSE(tensor.fits({.size = (100 * 768 * 2) - 1}));
  CHECK_FALSE(tensor.fits({.size = 101 * 768 * 2}));
  CHECK_FALSE(StreamFormat(TensorFormat("bool", {})).fits({.size = 0}));
  CHECK_FALSE(StreamFormat(EmptyFormat()).fits({.size = 1}));
  CHECK(error_of([&] { (void)tensor.video(); }) == Errc::InvalidArgument);
  CHECK(error_of([&] { (void)video.tensor(); }) == Errc::InvalidArgument);
}

TEST_CASE("tensor caps that are malformed or past a limit are refused") {
  for (const std::string fields :
       {"type=float16", "dims=<1>", "type=text, dims=<1>", "type=int8, dims=7",
        "type=int8, dims=<0>", "type=int8, dims=<-1>", "type=int8, dims=<1,>",
        "type=int8, dims=<1x>", "type=int8, dims=<1,1,1,1,1,1,1,1,1>",
        "type=int16, dims=<1073741824>", "type=int8, dims=<65536,65536,65536,65536>",
        "type=int8, dims=<1>, dims-order=col-major"}) {
    CAPTURE(fields);
    CHECK(error_of([&] { StreamFormat::from_caps("tensor/strided, " + fields); }) ==
          Errc::InvalidArgument);
  }
}

}  // namespace cudaipc::test
