#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

#include "core/files.h"
#include "core/parallel.h"
#include "core/resources.h"
#include "core/spill.h"
#include "core/tensor.h"
#include "core/text.h"
#include "expect_error.h"

namespace onnxq {
namespace {
namespace fs = std::filesystem;
using testing::ElementsAre;

void write_text(const fs::path& path, std::string_view text) {
  PendingFile file(path);
  file.write(text);
  file.commit();
}

std::string read_text(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(Text, LongTimesHaveNoExponent) {
  EXPECT_EQ(format_milliseconds(0.21449), "0.214 ms");
  EXPECT_EQ(format_milliseconds(999.7), "1000 ms");
  EXPECT_EQ(format_milliseconds(1052.2), "1052 ms");
}

TEST(Text, KeepsLettersAndEscapesWhatDrivesATerminal) {
  EXPECT_EQ(printable("érable 木"), "érable 木");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b\xff\xc0\xaf"), "\\xc2\\x9b\\xff\\xc0\\xaf");
  EXPECT_EQ(shell_word("it's"), "'it'\\''s'");
}

TEST(Tensor, ConvertsOnlyWhatAnIntegerTypeHoldsExactly) {
  const Tensor large = make_vector<uint64_t>({(1ULL << 62) + 1});
  EXPECT_THAT(convert(large, DataType::int64).values<int64_t>(), ElementsAre((1LL << 62) + 1));
  const Tensor half = convert(make_vector<double>({0.5, -65504}), DataType::float16);
  EXPECT_THAT(convert(half, DataType::float32).values<float>(), ElementsAre(0.5F, -65504.F));
  EXPECT_THAT([&] { convert(half, DataType::int64); }, fails_with("0.5", "int64"));
  EXPECT_THAT([] { convert(make_scalar(0x1p63), DataType::int64); }, fails_with("cannot hold"));
  EXPECT_THAT([] { convert(make_scalar(2), DataType::boolean); }, fails_with("bool"));
}

TEST(Tensor, RefusesSizesThatOverflow) {
  EXPECT_EQ(checked_size({2, 0, 3}), 0U);
  EXPECT_EQ(checked_size({1LL << 32, 1LL << 32}), std::nullopt);
  EXPECT_EQ(checked_size({-1}), std::nullopt);
}

TEST(PendingFile, LeavesTheOldFileWholeUntilCommitted) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path path = folder.path() / "model";
  write_text(path, "old");
  PendingFile(path).write("abandoned");
  EXPECT_EQ(read_text(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
#ifndef _WIN32  // There, libstdc++ cannot make links.
  fs::create_symlink(path, folder.path() / "link");
  write_text(folder.path() / "link", "new");
  EXPECT_EQ(read_text(path), "new");
#endif
}

TEST(Parallel, CommitsInIndexOrder) {
  std::vector<size_t> order;
  parallel_ordered(200, 4, [&](size_t index) -> Commit {
    if (index % 7 == 0) std::this_thread::yield();
    return [&order, index] { order.push_back(index); };
  });
  EXPECT_EQ(order.size(), 200U);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Parallel, RethrowsTheFirstFailure) {
  const auto fail_from_ten = [](size_t index) {
    if (index >= 10) fail("item {}.", index);
  };
  EXPECT_THAT([&] { parallel_for(100, 4, fail_from_ten); }, fails_with("item 10."));
}

TEST(ContainerLimits, TakesTheTightestAncestorInVersion2) {
  const TemporaryPath root = TemporaryPath::folder();
  write_text(root.path() / "proc/self/cgroup", "0::/pod/job\n");
  write_text(root.path() / "sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  write_text(root.path() / "sys/fs/cgroup/pod/memory.max", "max\n");
  write_text(root.path() / "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  write_text(root.path() / "sys/fs/cgroup/pod/job/memory.max", "1000000\n");
  const ContainerLimits limits = read_container_limits(root.path());
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 1000000U);
}

TEST(ContainerLimits, ReadsVersion1AndItsSpellingsOfNoLimit) {
  const TemporaryPath root = TemporaryPath::folder();
  write_text(root.path() / "proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n");
  write_text(root.path() / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  write_text(root.path() / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_text(root.path() / "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  const ContainerLimits limits = read_container_limits(root.path());
  EXPECT_EQ(limits.cpus, 2.0);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

TEST(Stowing, WeightsKeepTheirValuesInMemoryAndInFiles) {
  constexpr size_t kSize = 60'000'000;
  const TensorBuffer source = allocate_tensor(DataType::uint8, {kSize});
  std::ranges::fill(source.bytes, std::byte{7});
  std::vector<Tensor> weights(5);
  for (Tensor& weight : weights) weight = stowed(source.tensor);
  release_stowed_pages();
  EXPECT_EQ(weights.front().data.get(), source.tensor.data.get());
  EXPECT_NE(weights.back().data.get(), source.tensor.data.get());
  EXPECT_EQ(std::memcmp(weights.back().data.get(), source.bytes.data(), kSize), 0);
  weights.clear();
  EXPECT_EQ(stowed(source.tensor).data.get(), source.tensor.data.get());
}

}  // namespace
}  // namespace onnxq
