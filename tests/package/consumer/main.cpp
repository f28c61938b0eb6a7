#include <fp4/fp4.hpp>

int main() {
  const float values[] = {0.5F, -6.0F};
  unsigned char byte = 0;
  const fp4::status outcome =
      fp4::convert(fp4::view<const float, 1>(values, {2}), fp4::view<fp4::float4_e2m1fn, 1>(&byte, {2}));
  return outcome.ok() && byte == 0xF1 ? 0 : 1;
}
