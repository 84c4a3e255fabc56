# The InstructBLIP panel under Mistral, as in the Cola paper's Table 2.
extends: paper-instructblip
coordinator: {model: mistralai/Mistral-7B-v0.1}
