"""TensorFlow Datasets folders, read without TensorFlow Datasets."""
