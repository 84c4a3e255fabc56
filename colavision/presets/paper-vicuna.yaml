# The InstructBLIP panel under Vicuna, as in the Cola paper's Table 2.
extends: paper-instructblip
coordinator: {model: lmsys/vicuna-7b-v1.5}
