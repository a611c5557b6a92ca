// A rotation is a key switch in stages and an automorphism.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %a = "fhelium_semantic.roll"(%x) {shift = 1} : (!s8) -> !s
  %y = "fhelium_semantic.multiply"(%a, %x) : (!s, !s8) -> !s
  return %y : !s
}
// expected:
// builtin.unrealized_conversion_cast 3, func.return 1, rns.add_montgomery_lazy 3, rns.coefficient_automorphism 1, rns.extract_component 11
// rns.hybrid_modup_digit 2, rns.key_switch_digit_product 2, rns.moddown_ntt_qp_to_q 2, rns.montgomery_multiply 4, rns.pack_three_components 1
// rns.pack_two_components 2, rns.rescale_drop_leading_primes 1
// plan: rotations 1, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
