// The limb-wise stages of a product are gathered into regions.
// range: -1 1
// passes: lower-ckks-to-rns,fuse-rns
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %z = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  return %z : !s
}
// expected:
// builtin.unrealized_conversion_cast 3, func.return 1, fusion.execute 1, fusion.yield 1, rns.add_montgomery_lazy 2
// rns.extract_component 7, rns.hybrid_modup_digit 1, rns.key_switch_digit_product 1, rns.moddown_ntt_qp_to_q 1, rns.montgomery_multiply 4
// rns.pack_three_components 1, rns.pack_two_components 1, rns.rescale_drop_leading_primes 1
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
