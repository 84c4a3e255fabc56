"""Answer the shipped questions through the Python API, and print them beside their labels."""

from colavision import Cola, examples
from colavision.inputs.questions import read_questions

questions = list(read_questions(examples.QUESTIONS))
for question, row in zip(questions, Cola(progress=True).answer(questions), strict=True):
    said = row.error or f"{row.prediction} ({row.confidence:.0%} sure)"
    print(f"{question.id}: {question.text}\n    {said}; the label is {question.answer}")
