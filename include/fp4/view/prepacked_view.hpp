// Weights in the order in which a warp feeds them to the tensor cores.
//
// A matrix is padded with zeros to "fragments" of 16 rows by 128 columns, which follow each other in row-major order.
// Lane `4 * g + t` of a warp has the 32 columns from `32 * t` on, of rows g and g + 8. A fragment is stored as each
// lane's `mma_codes` of the first of those rows, then those of the second, and then each lane's scales.
#pragma once

#include "fp4/block/mma_codes.hpp"
#include "fp4/view/scaled_view.hpp"

namespace FP4_NAMESPACE {

namespace detail {

inline constexpr int fragment_rows = 16;
inline constexpr int fragment_cols = 128;
/// The consecutive columns that a lane has of a row.
inline constexpr int lane_cols = 32;

template <class Scheme>
struct fragment_bytes {
  static constexpr int codes = fragment_rows * fragment_cols * element_bits<element_t<Scheme>> / 8;
  static constexpr int scales = fragment_rows * fragment_cols / Scheme::block_size;
  static constexpr int all = codes + scales;
};

}  // namespace detail

/// The size of a matrix's buffer for a `prepacked_view`.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t prepacked_byte_count(index_t rows, index_t cols) noexcept {
  using namespace detail;
  const i64 fragments = capped_product(divide_up(smaller(larger<i64>(rows, 0), max_elements), fragment_rows),
                                       divide_up(smaller(larger<i64>(cols, 0), max_elements), fragment_cols));
  return capped_product(fragments, fragment_bytes<Scheme>::all);
}

/// The codes and block scales of a matrix, placed for the cheapest decode to `T`: bfloat16, or under e4m3 scales also
/// half. `T` is const for read-only memory. Fill it with `gpu::copy`. The order may change between versions, so keep it
/// out of files.
///
/// Bad arguments give an empty view, as for `view`.
template <class Scheme, class T>
class prepacked_view {
  static_assert(detail::check_scheme<Scheme>());
  static_assert(detail::is_fp4<typename Scheme::element_type>, "only FP4 is prepacked");
  static_assert(detail::is_same<detail::format_of<T>, e8m7> ||
                    (detail::is_same<detail::format_of<T>, e5m10> && Scheme::has_tensor_scale),
                "prepack for bfloat16, or under e4m3 scales for half, which cannot hold what e8m0 scales give");
  using sizes = detail::fragment_bytes<Scheme>;
  using placed_block = detail::array<mma_codes<T>, Scheme::block_size / 8>;

 public:
  using scheme = Scheme;
  using byte_type = detail::const_like<T, detail::u8>;
  using tensor_scale_type = detail::const_like<T, fp4::tensor_scale>;

  FP4_INLINE constexpr prepacked_view() noexcept = default;

  /// `bytes` has `prepacked_byte_count` elements, at a multiple of 16.
  FP4_HOST_DEVICE prepacked_view(const view<byte_type, 1>& bytes, const dims<2>& extents,
                                 tensor_scale_type* global) noexcept
      : prepacked_view(global, bytes, extents) {
    static_assert(Scheme::has_tensor_scale,
                  "a scheme with e8m0 scales, such as MXFP4, has no tensor scale; leave the argument out");
  }

  FP4_HOST_DEVICE prepacked_view(const view<byte_type, 1>& bytes, const dims<2>& extents) noexcept
      : prepacked_view(nullptr, bytes, extents) {
    static_assert(!Scheme::has_tensor_scale, "NVFP4 needs a tensor scale; pass a pointer to one after the extents");
  }

  /// A mutable view serves as a const one.
  template <detail::mutable_form_of<T> Mutable>
  FP4_HOST_DEVICE constexpr prepacked_view(const prepacked_view<Scheme, Mutable>& other) noexcept
      : data_(other.data_), extents_(other.extents_), global_(other.global_), validity_(other.validity_) {}

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE static constexpr int rank() noexcept { return 2; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<2> extents() const noexcept { return extents_; }
  [[nodiscard]] FP4_HOST_DEVICE static constexpr index_t matrix_count() noexcept { return 1; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t rows() const noexcept { return extents_[0]; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t cols() const noexcept { return extents_[1]; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<byte_type, 1> bytes() const noexcept { return {data_, {prepacked_byte_count<Scheme>(rows(), cols())}}; }
  /// One, or none if the scheme has none.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<tensor_scale_type, 1> tensor_scales() const noexcept { return {global_, {global_ != nullptr ? 1 : 0}}; }
  FP4_HOST_DEVICE constexpr status validity() const noexcept { return validity_; }
  // clang-format on

  /// Read where it lies. It is 1 if the scheme has none, and not set for a view that failed.
  [[nodiscard]] FP4_HOST_DEVICE constexpr fp4::tensor_scale tensor_scale() const noexcept {
    if constexpr (!Scheme::has_tensor_scale) return detail::unit_tensor_scale();
    return global_ != nullptr ? *global_ : fp4::tensor_scale{};
  }

  /// The first byte of the 16 rows by 128 columns that hold an element.
  [[nodiscard]] FP4_HOST_DEVICE constexpr byte_type* fragment_at(index_t row, index_t col) const noexcept {
    using namespace detail;
    return data_ + (row / fragment_rows * divide_up(cols(), fragment_cols) + col / fragment_cols) * sizes::all;
  }

  [[nodiscard]] FP4_HOST_DEVICE block<Scheme> load_block(index_t row, index_t index) const noexcept {
    const block_address at = address_of_block(row, index);
    const auto placed = load_aligned<placed_block>(at.codes);
    detail::array<float4_e2m1fn_x8, Scheme::block_size / 8> codes;
    FP4_UNROLL
    for (int i = 0; i < Scheme::block_size / 8; ++i) codes[i] = cast<float4_e2m1fn_x8>(placed[i]);
    return {reinterpret<decltype(block<Scheme>::codes)>(codes),
            detail::from_bits<typename Scheme::scale_type>(*at.scale)};
  }

  /// The padding must be written too, with blocks of zeros, and so must the lanes that a short last block lacks.
  FP4_HOST_DEVICE void store_block(index_t row, index_t index, const block<Scheme>& value) const noexcept
    requires(!detail::is_const<T>)
  {
    const block_address at = address_of_block(row, index);
    placed_block placed;
    FP4_UNROLL
    for (int i = 0; i < Scheme::block_size / 8; ++i) placed[i] = cast<mma_codes<T>>(part<8>(value.codes, i));
    store_aligned(at.codes, reinterpret<decltype(value.codes)>(placed));
    *at.scale = detail::bits_of(value.scale);
  }

 private:
  template <class, class>
  friend class prepacked_view;
  template <class, class>
  friend class prepacked_stack_view;

  struct block_address {
    byte_type* codes;
    byte_type* scale;
  };

  [[nodiscard]] FP4_HOST_DEVICE block_address address_of_block(index_t row, index_t index) const noexcept {
    using namespace detail;
    constexpr int per_lane = lane_cols / Scheme::block_size;
    byte_type* const fragment = fragment_at(row, index * Scheme::block_size);
    const auto in_row = static_cast<int>(index % (4 * per_lane));
    const auto g = static_cast<int>(row % 8);
    const auto half = static_cast<int>(row / 8 % 2);
    return {fragment + ((8 * half + g) * fragment_cols + in_row * Scheme::block_size) / 2,
            fragment + sizes::codes + ((4 * g + in_row / per_lane) * 2 + half) * per_lane + in_row % per_lane};
  }

  FP4_HOST_DEVICE prepacked_view(tensor_scale_type* global, const view<byte_type, 1>& bytes,
                                 const dims<2>& extents) noexcept {
    using namespace detail;
    byte_type* const data = start_of<byte_type>(bytes).bytes;
    validity_ = first_failure(
        bytes.validity(), require(extents[0] >= 0 && extents[1] >= 0, "an extent is negative"),
        require(bytes.size() == prepacked_byte_count<Scheme>(extents[0], extents[1]) && bytes.is_contiguous(),
                "a prepacked matrix needs a contiguous buffer of fp4::prepacked_byte_count bytes"),
        require(address_of(data) % 16 == 0, "the buffer of a prepacked matrix must be aligned to 16 bytes"),
        global != nullptr || !Scheme::has_tensor_scale ? status{} : describe(fault::no_tensor_scale));
    if (!validity_.ok()) return;
    data_ = data;
    extents_ = extents;
    global_ = global;
  }

  byte_type* data_ = nullptr;
  dims<2> extents_;
  tensor_scale_type* global_ = nullptr;
  status validity_;
};

/// Prepacked matrices of one shape, such as experts, which follow each other in one buffer.
template <class Scheme, class T>
class prepacked_stack_view {
  using matrix_type = prepacked_view<Scheme, T>;

 public:
  using scheme = Scheme;
  using byte_type = matrix_type::byte_type;
  using tensor_scale_type = matrix_type::tensor_scale_type;

  FP4_INLINE constexpr prepacked_stack_view() noexcept = default;

  /// `bytes` has `prepacked_byte_count` elements for each matrix, and `globals` a tensor scale for each.
  FP4_HOST_DEVICE prepacked_stack_view(const view<byte_type, 1>& bytes, const dims<3>& extents,
                                       const view<tensor_scale_type, 1>& globals) noexcept
      : first_(first_bytes(bytes, extents), {extents[1], extents[2]}, globals.empty() ? nullptr : &globals[0]),
        count_(extents[0]) {
    if (first_.validity().ok() && (globals.size() != count_ || !globals.is_contiguous()))
      first_.validity_ = detail::describe(detail::fault::tensor_scale_count);
    if (!first_.validity().ok()) count_ = 0;
  }

  FP4_HOST_DEVICE prepacked_stack_view(const view<byte_type, 1>& bytes, const dims<3>& extents) noexcept
      : first_(first_bytes(bytes, extents), {extents[1], extents[2]}),
        count_(first_.validity().ok() ? extents[0] : 0) {}

  /// A mutable view serves as a const one.
  template <detail::mutable_form_of<T> Mutable>
  FP4_HOST_DEVICE constexpr prepacked_stack_view(const prepacked_stack_view<Scheme, Mutable>& other) noexcept
      : first_(other.first_), count_(other.count_) {}

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE static constexpr int rank() noexcept { return 3; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<3> extents() const noexcept { return {count_, rows(), cols()}; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t matrix_count() const noexcept { return count_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t rows() const noexcept { return first_.rows(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t cols() const noexcept { return first_.cols(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<byte_type, 1> bytes() const noexcept { return {first_.data_, {count_ * prepacked_byte_count<Scheme>(rows(), cols())}}; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<tensor_scale_type, 1> tensor_scales() const noexcept { return {first_.global_, {first_.global_ != nullptr ? count_ : 0}}; }
  FP4_HOST_DEVICE constexpr status validity() const noexcept { return first_.validity(); }
  // clang-format on

  [[nodiscard]] FP4_HOST_DEVICE constexpr matrix_type operator[](index_t matrix) const noexcept {
    matrix_type result;
    if (matrix < 0 || matrix >= count_) {
      result.validity_ = detail::first_failure(validity(), detail::describe(detail::fault::bad_index));
      return result;
    }
    result = first_;
    result.data_ += matrix * prepacked_byte_count<Scheme>(rows(), cols());
    if constexpr (Scheme::has_tensor_scale) result.global_ += matrix;
    return result;
  }

 private:
  template <class, class>
  friend class prepacked_stack_view;

  /// Those of the first matrix, or a view that it refuses.
  FP4_HOST_DEVICE static view<byte_type, 1> first_bytes(const view<byte_type, 1>& bytes,
                                                        const dims<3>& extents) noexcept {
    const bool divides = extents[0] > 0 && bytes.size() % extents[0] == 0;
    return bytes.slice(0, 0, divides ? bytes.size() / extents[0] : 0);
  }

  matrix_type first_;
  index_t count_ = 0;
};

}  // namespace FP4_NAMESPACE
