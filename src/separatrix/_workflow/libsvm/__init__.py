"""What LIBSVM's svm-train and svm-predict do."""
