"""Reads Caffe2's init and predict nets, without Caffe2."""
