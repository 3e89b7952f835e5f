"""Anyone's classifier behind one interface: jcnn's, ONNX, timm, Hugging Face or a function."""
