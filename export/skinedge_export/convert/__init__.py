"""From TensorFlow functions to TFLite and ONNX files, and the check that they compute the same."""
