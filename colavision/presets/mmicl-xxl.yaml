# The released MMICL on FLAN-T5-XXL: about 25 GB in bf16.
extends: mmicl
experts:
  MMICL: {model: BleachNick/MMICL-Instructblip-T5-xxl}
