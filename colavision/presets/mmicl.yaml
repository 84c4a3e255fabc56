# The released MMICL on FLAN-T5-XL: about 8 GB in bf16.
experts:
  MMICL: {kind: mmicl, model: BleachNick/MMICL-Instructblip-T5-xl}
method: direct
