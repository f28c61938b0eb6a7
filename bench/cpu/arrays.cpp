// Casts in a user's loop, and the element-wise operations.
#include "cpu/harness.hpp"

namespace {

using std::uint8_t;

/// Runs a loop of loops.hpp on the data of one direction.
template <class To, class From>
auto timed_loop(loop convert, index_t count) {
  return timed(count, [=] { convert(input<From>(), output<To>(), count); });
}

template <class To, class From, class Body>
void add_direction(const std::string& direction, shape size, Body body) {
  const index_t count = size.size();
  const auto bytes = [=](auto element) {
    return std::is_same_v<decltype(element), uint8_t> ? count / 2 : count * index_t{sizeof element};
  };
  contenders entries = on_each_isa(size, body);
  if (count >= 1000)
    entries.emplace_back("limit", limit(count, [=](mover how) {
                           move_bytes(how, input<From>(), bytes(From{}), output<To>(), bytes(To{}));
                         }));
  loop_table peers = count <= 32 ? loops_o2() : loops_native();
  // Slow peers get only a part of a large array, which can only flatter them.
  for (const auto& [library, convert] : peers[direction]) {
    const bool slow = library == "CUTLASS" || (library == "cuda_fp4.h" && direction != "fp4 to half");
    if (!library.starts_with("fp4") && count % 32 == 0)
      entries.emplace_back(library, timed_loop<To, From>(convert, slow ? std::min<index_t>(count, 1 << 21) : count));
  }
  add_case("convert " + direction + "/" + size.name(), entries);
}

template <class T>
void add_conversions(const std::string& type, shape size) {
  add_direction<uint8_t, T>(type + " to fp4", size,
                            [](shape s) { return fp4::convert(matrix(input<T>(), s), packed(output<uint8_t>(), s)); });
  add_direction<T, uint8_t>("fp4 to " + type, size,
                            [](shape s) { return fp4::convert(packed(input<uint8_t>(), s), matrix(output<T>(), s)); });
}

template <class T>
void add_user_loops(const std::string& type) {
  constexpr index_t count = 1 << 16;
  for (auto [flags, table] : {std::pair{"-O2", loops_o2()}, std::pair{"-O3 native", loops_native()}}) {
    contenders encoders;
    contenders decoders;
    for (const auto& [library, convert] : table[type + " to fp4"])
      encoders.emplace_back(library, timed_loop<uint8_t, T>(convert, count));
    for (const auto& [library, convert] : table["fp4 to " + type])
      decoders.emplace_back(library, timed_loop<T, uint8_t>(convert, count));
    add_case("cast loop " + type + " to fp4/" + flags, encoders);
    add_case("cast loop fp4 to " + type + "/" + flags, decoders);
  }
}

/// All but two columns, from `first` on.
template <class T>
fp4::view<T, 2> inner(const fp4::view<T, 2>& x, index_t first) {
  return x.slice(1, first, first + x.extent(1) - 2);
}

shape flipped(shape s) { return {s.cols, s.rows}; }

template <class T>
void add_other_forms(const std::string& type, shape size) {
  const auto x = [](shape s, index_t skip = 0) { return matrix(input<T>() + skip, s); };
  const auto y = [](shape s, index_t skip = 0) { return matrix(output<T>() + skip, s); };
  const auto in = [](shape s) { return packed(input<uint8_t>(), s); };
  const auto out = [](shape s) { return packed(output<uint8_t>(), s); };
  add_case(
      "forms of " + type + " to fp4/" + size.name(),
      {{"limit", ours(size, [=](shape s) { return fp4::convert(x(s), out(s)); })},
       {"fp4 misaligned", ours(size, [=](shape s) { return fp4::convert(x(s, 1), packed(output<uint8_t>() + 1, s)); })},
       {"fp4 sliced", ours(size, [=](shape s) { return fp4::convert(inner(x(s), 1), inner(out(s), 1)); })},
       {"fp4 transposed", ours(size, [=](shape s) { return fp4::convert(x(s).transpose(0, 1), out(flipped(s))); })},
       {"fp4 strided",
        ours({size.rows, size.cols / 2},
             [=](shape s) { return fp4::convert(x({s.rows, 2 * s.cols}).slice(1, 0, 2 * s.cols, 2), out(s)); })},
       {"fp4 toward zero", ours(size, [=](shape s) { return fp4::convert(x(s), out(s), fp4::toward_zero); })},
       {"fp4 downward", ours(size, [=](shape s) { return fp4::convert(x(s), out(s), fp4::downward); })},
       {"fp4 upward", ours(size, [=](shape s) { return fp4::convert(x(s), out(s), fp4::upward); })},
       {"fp4 stochastic", ours(size, [=](shape s) { return fp4::convert(x(s), out(s), fp4::stochastic_seed(1)); })}});
  add_case(
      "forms of fp4 to " + type + "/" + size.name(),
      {{"limit", ours(size, [=](shape s) { return fp4::convert(in(s), y(s)); })},
       {"fp4 misaligned", ours(size, [=](shape s) { return fp4::convert(in(s), y(s, 1)); })},
       {"fp4 sliced", ours(size, [=](shape s) { return fp4::convert(inner(in(s), 1), inner(y(s), 1)); })},
       {"fp4 transposed", ours(size, [=](shape s) { return fp4::convert(in(s).transpose(0, 1), y(flipped(s))); })}});
}

void add_copies(shape size) {
  const auto in = [](shape s, index_t offset = 0) {
    return fp4::view<f4, 2>(input<uint8_t>(), {s.rows, s.cols}, {s.cols, 1}, offset);
  };
  const auto out = [](shape s) { return packed(output<uint8_t>(), s); };
  add_case(
      "copy/" + size.name(),
      {{"limit",
        timed(size.size(),
              [=] { std::memcpy(output<uint8_t>(), input<uint8_t>(), static_cast<std::size_t>(size.size() / 2)); })},
       {"fp4", ours(size, [=](shape s) { return fp4::copy(in(s), out(s)); })},
       {"fp4 shifted", ours(size, [=](shape s) { return fp4::copy(in(s, 1), out(s)); })},
       {"fp4 transposed", ours(size, [=](shape s) { return fp4::copy(in(s).transpose(0, 1), out(flipped(s))); })},
       {"fp4 sliced", ours({size.rows, size.cols - 2},
                           [=](shape s) { return fp4::copy(inner(in({s.rows, s.cols + 2}), 1), out(s)); })},
       {"fp4 reversed",
        ours(size,
             [=](shape s) {
               return fp4::copy(fp4::view<f4, 2>(input<uint8_t>(), {s.rows, s.cols}, {s.cols, -1}, s.cols - 1), out(s));
             })},
       {"fp4 stride 3",
        ours({size.rows, size.cols / 3},
             [=](shape s) { return fp4::copy(in({s.rows, 3 * s.cols}).slice(1, 0, 3 * s.cols, 3), out(s)); })},
       {"fp4 trunc", ours(size, [=](shape s) { return fp4::trunc(in(s), out(s)); })},
       {"fp4 fill", ours(size, [=](shape s) { return fp4::fill(out(s), f4(1)); })},
       {"fp4 equal", ours(size, [=](shape s) -> fp4::status { return fp4::equal(in(s), in(s)); })}});
}

}  // namespace

void add_array_cases() {
  add_user_loops<float>("float");
  add_user_loops<fp4::float16>("half");
  add_user_loops<fp4::bfloat16>("bf16");
  for (const shape size : target_shapes) {
    add_conversions<fp4::float16>("half", size);
    add_conversions<fp4::float8_e4m3fn>("e4m3", size);
    add_conversions<fp4::float8_e5m2>("e5m2", size);
    add_conversions<double>("double", size);
  }
  add_conversions<fp4::float16>("half", {1, 32});
  for (const auto& shapes : {target_shapes, other_shapes}) {
    for (const shape size : shapes) {
      add_conversions<float>("float", size);
      add_conversions<fp4::bfloat16>("bf16", size);
      if (size.rows == 1) continue;
      add_other_forms<float>("float", size);
      add_other_forms<fp4::bfloat16>("bf16", size);
      add_copies(size);
    }
  }
}
