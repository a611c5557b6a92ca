// A program with a key switch in stages is tied to its primes.
// range: -1 1
// passes: lower-ckks-to-rns,raise-to-ckks
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!s8, !s8) -> !s
  return %y : !s
}
// expected:
// builtin.unrealized_conversion_cast 2, func.return 1, rns.add_montgomery_lazy 2, rns.extract_component 7, rns.hybrid_modup_digit 1
// rns.key_switch_digit_product 1, rns.moddown_ntt_qp_to_q 1, rns.montgomery_multiply 4, rns.pack_three_components 1, rns.pack_two_components 1
// rns.rescale_drop_leading_primes 1
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
