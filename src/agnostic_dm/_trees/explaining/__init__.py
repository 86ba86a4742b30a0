"""What trees and forests say about their inputs and predictions."""
